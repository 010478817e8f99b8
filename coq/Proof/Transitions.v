(** A thread's run seen from the program text: each action with the statement that made it and the
    registers around it. Proofs can then go by induction on statements. *)

From Coq Require Import ZArith Bool List FMapPositive.
From Cuq Require Export Kernel.Semantics.
Import ListNotations.
Local Open Scope Z_scope.

(** Leaving a meeting counts as a transition of [Skip]. *)
Record transition := Transition { doing : stmt; performed : action; on_entry : registers; on_exit : registers }.

Inductive outcome := Ends (r : registers) | Exits (name : positive) (r : registers) | Stops.

Definition receive (x : option register) (v : Z) (r : registers) : registers :=
  match x with Some x => set r x v | None => r end.

Definition is_memory_operation (s : stmt) : bool :=
  match s with Load _ _ _ | Store _ _ _ | Update _ _ _ _ _ | Fence _ _ _ | Operate _ _ _ => true | _ => false end.

Definition is_ending (o : outcome) : bool := match o with Ends _ => true | _ => false end.

Definition caught (name : positive) (o : outcome) : outcome :=
  match o with Exits other r => if Pos.eqb other name then Ends r else o | _ => o end.

Section Thread.
  Variable c : context.

  Definition group_of (r : registers) (mask : option expr) (what : collective) : group :=
    match mask with Some m => Lanes (eval c (get r) m) what | None => WholeBlock end.

  Definition arriving (r : registers) site x mask what offer lane : transition :=
    Transition (Meet site x mask what offer lane)
      (Arrived site (group_of r mask what) what (eval c (get r) offer) (eval c (get r) lane)) r r.

  Definition leaving (r : registers) (x : option register) (v : Z) : transition :=
    Transition Skip (Left v) r (receive x v r).

  Inductive performs : stmt -> registers -> list transition -> outcome -> Prop :=
  | performs_stop s r : performs s r [] Stops
  | performs_skip r : performs Skip r [] (Ends r)
  | performs_both a b r r' l l' o :
      performs a r l (Ends r') -> performs b r' l' o -> performs (Seq a b) r (l ++ l') o
  | performs_first a b r l o : performs a r l o -> is_ending o = false -> performs (Seq a b) r l o
  | performs_assign x e r : performs (Assign x e) r [] (Ends (set r x (eval c (get r) e)))
  | performs_havoc x bits v r : fits bits v = true -> performs (Havoc x bits) r [] (Ends (set r x v))
  | performs_assume e r : truth (eval c (get r) e) = true -> performs (Assume e) r [] (Ends r)
  | performs_memory s v a r r' :
      is_memory_operation s = true -> step c (State [Do s] r) v = Some (Some a, State [] r') ->
      performs s r [Transition s a r r'] (Ends r')
  | performs_arrive site x mask what offer lane r :
      performs (Meet site x mask what offer lane) r [arriving r site x mask what offer lane] Stops
  | performs_meet site x mask what offer lane v r :
      performs (Meet site x mask what offer lane) r
        [arriving r site x mask what offer lane; leaving r x v] (Ends (receive x v r))
  | performs_if e yes no r l o :
      performs (if truth (eval c (get r) e) then yes else no) r l o -> performs (If e yes no) r l o
  | performs_again inner r r' l l' o :
      performs inner r l (Ends r') -> performs (Loop inner) r' l' o -> performs (Loop inner) r (l ++ l') o
  | performs_last inner r l o : performs inner r l o -> is_ending o = false -> performs (Loop inner) r l o
  | performs_block name inner r l o : performs inner r l o -> performs (Block name inner) r l (caught name o)
  | performs_exit name r : performs (Exit name) r [] (Exits name r)
  | performs_return r : performs Return r [Transition Return Returned r r] Stops
  | performs_fail site r : performs (Fail site) r [Transition (Fail site) (Failed site) r r] Stops.

  (** * From small steps to statements *)

  Inductive resumes : list frame -> outcome -> list transition -> Prop :=
  | resumes_never rest o : resumes rest o []
  | resumes_exit rest name r l : resumes (after name rest) (Ends r) l -> resumes rest (Exits name r) l
  | resumes_end name rest r l : resumes rest (Ends r) l -> resumes (EndOf name :: rest) (Ends r) l
  | resumes_wait x v rest r l :
      resumes rest (Ends (receive x v r)) l -> resumes (Waiting x :: rest) (Ends r) (leaving r x v :: l)
  | resumes_do s rest r l o l' :
      performs s r l o -> resumes rest o l' -> resumes (Do s :: rest) (Ends r) (l ++ l').

  Lemma resumes_stopped rest l : resumes rest Stops l -> l = [].
  Proof. inversion 1; reflexivity. Qed.

  Lemma resumes_statement s rest r l :
    resumes (Do s :: rest) (Ends r) l ->
    exists first o later, l = first ++ later /\ performs s r first o /\ resumes rest o later.
  Proof.
    inversion 1; subst; [exists [], Stops, [] | eauto 6]. repeat split; constructor.
  Qed.

  Lemma resumes_past s rest o l : is_ending o = false -> resumes (Do s :: rest) o l -> resumes rest o l.
  Proof. intros Off H. inversion H; subst; try discriminate; constructor; assumption. Qed.

  Lemma resumes_caught name rest o l : resumes (EndOf name :: rest) o l -> resumes rest (caught name o) l.
  Proof.
    inversion 1 as [| ? other ? ? Later | | |]; subst; [constructor | | assumption].
    simpl in *. destruct (Pos.eqb other name); [| constructor]; assumption.
  Qed.

  (** [whole] behaves as [a] followed by [b]. *)
  Lemma resumes_sequence whole a b rest r l :
    (forall r' l l' o, performs a r l (Ends r') -> performs b r' l' o -> performs whole r (l ++ l') o) ->
    (forall l o, performs a r l o -> is_ending o = false -> performs whole r l o) ->
    resumes (Do a :: Do b :: rest) (Ends r) l -> resumes (Do whole :: rest) (Ends r) l.
  Proof.
    intros Both First H. apply resumes_statement in H as (l1 & o & l2 & -> & Ha & H).
    destruct (is_ending o) eqn:Ending.
    - destruct o; try discriminate. apply resumes_statement in H as (l3 & o & l4 & -> & Hb & H).
      rewrite app_assoc. eapply resumes_do; eauto.
    - eapply resumes_do; eauto using resumes_past.
  Qed.

  Definition continues (now : state) (l : list transition) : Prop := resumes (todo now) (Ends (values now)) l.

  Lemma silent_step_back now v next l : step c now v = Some (None, next) -> continues next l -> continues now l.
  Proof.
    destruct now as [[|[s|name|x] rest] r]; unfold continues, step; simpl; try discriminate.
    2: { intros [= <-]. apply resumes_end. }
    destruct s; try destruct (fits _ v) eqn:Fits; try destruct (truth _) eqn:Truth; try discriminate;
      intros [= <-] H; simpl in H;
      try solve [eapply (resumes_do _ _ _ []); [| eassumption]; constructor; assumption].
    - revert H. apply resumes_sequence; intros; econstructor; eassumption.
    - apply resumes_statement in H as (l1 & o & l2 & -> & Branch & H).
      eapply resumes_do; [apply performs_if; rewrite Truth|]; eassumption.
    - apply resumes_statement in H as (l1 & o & l2 & -> & Branch & H).
      eapply resumes_do; [apply performs_if; rewrite Truth|]; eassumption.
    - revert H. apply resumes_sequence; intros; econstructor; eassumption.
    - apply resumes_statement in H as (l1 & o & l2 & -> & Inner & H).
      eapply resumes_do; [apply performs_block | apply resumes_caught]; eassumption.
    - eapply (resumes_do _ _ _ []); [apply performs_exit | apply resumes_exit, H].
  Qed.

  Lemma visible_step_back now v a next l :
    step c now v = Some (Some a, next) -> continues next l -> exists m, performed m = a /\ continues now (m :: l).
  Proof.
    destruct now as [[|[s|name|x] rest] r]; unfold continues, step; simpl; try discriminate.
    2: { intros [= <- <-] H. exists (leaving r x v). split; [| apply resumes_wait]; auto. }
    destruct s; try destruct (fits _ v) eqn:Fits; try destruct (truth _); try discriminate;
      intros [= <- <-] H; simpl in H.
    1-4, 8: eexists (Transition _ _ r _); split; [reflexivity|]; eapply (resumes_do _ _ _ [_]); [| eassumption];
      apply performs_memory with v; [reflexivity|]; unfold step; cbn [todo values];
      try (simpl; rewrite Fits); reflexivity.
    - exists (arriving r s x mask c0 offer lane). split; [reflexivity|]. inversion H; subst.
      + apply (resumes_do _ _ _ [_] Stops []); constructor.
      + eapply (resumes_do _ _ _ [_; _]); [apply performs_meet | assumption].
    - exists (Transition Return Returned r r). split; [reflexivity|]. inversion H; subst.
      apply (resumes_do _ _ _ [_] Stops []); constructor.
    - exists (Transition (Fail s) (Failed s) r r). split; [reflexivity|]. inversion H; subst.
      apply (resumes_do _ _ _ [_] Stops []); constructor.
  Qed.

  Lemma runs_back from actions now :
    runs c from actions now -> forall l, continues now l ->
    exists log, map performed log = actions /\ continues from (log ++ l).
  Proof.
    induction 1 as [| actions now v [a|] next _ IH Step]; intros l H.
    - exists []. auto.
    - destruct (visible_step_back _ _ _ _ _ Step H) as (m & <- & Back).
      destruct (IH _ Back) as (log & <- & Start). exists (log ++ [m]). rewrite map_app, <- app_assoc. auto.
    - simpl. rewrite app_nil_r. eauto using silent_step_back.
  Qed.

  (** An [Exit] that no [Block] catches is the only way for a run to go on after its body. *)
  Definition is_log (body : stmt) (actions : list action) (log : list transition) : Prop :=
    exists o later, map performed (log ++ later) = actions /\
      performs (Seq body Return) (PositiveMap.empty Z) log o /\ (o = Stops -> later = []).

  Theorem runs_logged body actions now : runs c (start body) actions now -> exists log, is_log body actions log.
  Proof.
    intros Runs. destruct (runs_back _ _ _ Runs [] (resumes_never _ _)) as (whole & <- & H).
    rewrite app_nil_r in H. apply (resumes_sequence (Seq body Return)) in H;
      try (intros; econstructor; eassumption).
    apply resumes_statement in H as (log & o & later & -> & Body & H).
    exists log, o, later. repeat split; [assumption|]. intros ->. eapply resumes_stopped, H.
  Qed.

  (** * What a transition says of its statement *)

  Definition access_of (s : stmt) : option (site * kind * access) :=
    match s with
    | Load site _ a => Some (site, Read, a)
    | Store site a _ => Some (site, Write, a)
    | Update site _ a _ reduction => Some (site, if reduction then Red else Atom, a)
    | _ => None
    end.

  Definition faithful (m : transition) : Prop :=
    let value := eval c (get (on_entry m)) in
    match performed m with
    | Accessed site k q b offset bytes read written =>
        exists a, access_of (doing m) = Some (site, k, a) /\
          q = qualifiers a /\ b = target a /\ offset = value (address a) /\ bytes = width a /\
          match doing m with
          | Load _ x _ => read = get (on_exit m) x /\ fits (8 * bytes) read = true
          | Store _ _ e => written = wrap (8 * bytes) false (value e)
          | Update _ x _ e _ =>
              read = get (on_exit m) x /\ fits (8 * bytes) read = true /\
              written = wrap (8 * bytes) false (eval c (get (on_exit m)) e)
          | _ => False
          end
    | Fenced site o among => doing m = Fence site o among
    | Arrived site g what offered from =>
        exists x mask offer lane, doing m = Meet site x mask what offer lane /\
          g = group_of (on_entry m) mask what /\ offered = value offer /\ from = value lane
    | Left _ => doing m = Skip
    | Returned => doing m = Return
    | Failed site => doing m = Fail site
    | Operated site op values => exists operands, doing m = Operate site op operands /\ values = map value operands
    end.

  Lemma get_set r x v y : get (set r x v) y = if Pos.eqb y x then v else get r y.
  Proof.
    unfold get, set. destruct (Pos.eqb_spec y x) as [->|]; [rewrite PositiveMap.gss | rewrite PositiveMap.gso];
      auto.
  Qed.

  Lemma performs_faithful s r l o : performs s r l o -> Forall faithful l.
  Proof.
    induction 1 as [| | | | | | | s v a r r' Memory Step | | | | | | | | |];
      try (apply Forall_app; split); try assumption; repeat constructor.
    2, 3: unfold faithful; simpl; eauto 9.
    destruct s; try discriminate; unfold step in Step; cbn [todo values] in Step;
      try destruct (fits _ v) eqn:Fits; try discriminate; injection Step as <- <-;
      unfold faithful; cbn [performed doing on_entry on_exit access_of];
      rewrite ?get_set, ?Pos.eqb_refl; eauto 12.
  Qed.

  Lemma log_faithful body actions log : is_log body actions log -> Forall faithful log.
  Proof. intros (o & later & _ & Runs & _). eapply performs_faithful, Runs. Qed.

  (** * The shape of a trace *)

  Definition is_arrival (a : action) : bool := match a with Arrived _ _ _ _ _ => true | _ => false end.

  Lemma runs_last from actions a now :
    runs c from (actions ++ [a]) now ->
    (is_arrival a = true -> exists x rest, todo now = Waiting x :: rest) /\ (a = Returned -> todo now = []).
  Proof.
    remember (actions ++ [a]) as whole eqn:Whole. intros Runs. revert Whole.
    induction Runs as [| earlier now v [b|] next _ IH Step]; intros Whole.
    - destruct actions; discriminate.
    - apply app_inj_tail in Whole as [_ <-]. unfold step in Step.
      destruct (todo now) as [|[[]| |]]; try destruct (fits _ v); try destruct (truth _); try discriminate;
        injection Step as <- <-; simpl; split; try discriminate; eauto.
    - simpl in Whole. rewrite app_nil_r in Whole. destruct (IH Whole) as [Waits Ended]. unfold step in Step.
      split; intros H; [destruct (Waits H) as (x & rest & E) | pose proof (Ended H) as E];
        rewrite E in Step; discriminate.
  Qed.

  (** An arrival is followed by leaving, and a return by nothing. *)
  Theorem runs_adjacent from actions now :
    runs c from actions now -> forall earlier a b later, actions = earlier ++ a :: b :: later ->
    (is_arrival a = true -> exists v, b = Left v) /\ a <> Returned.
  Proof.
    induction 1 as [| actions now v [last|] next Runs IH Step]; intros earlier a b later E; simpl in E.
    - destruct earlier; discriminate.
    - destruct later as [| z later _] using rev_ind.
      + change (earlier ++ [a; b]) with (earlier ++ [a] ++ [b]) in E. rewrite app_assoc in E.
        apply app_inj_tail in E as [-> ->]. destruct (runs_last _ _ _ _ Runs) as [Waits Ended].
        unfold step in Step. split; intros H.
        * destruct (Waits H) as (x & rest & E). rewrite E in Step. injection Step as <- _. eauto.
        * rewrite (Ended H) in Step. discriminate.
      + rewrite !app_comm_cons, app_assoc in E. apply app_inj_tail in E as [E _]. eauto.
    - rewrite app_nil_r in E. eauto.
  Qed.
End Thread.
