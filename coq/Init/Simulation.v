(** The shadow follows each marked run of a thread, so if it never fails no mark is used ([shadow_sound]). *)

From Coq Require Import ZArith Bool List FMapPositive Lia.
From Cuq Require Export Init.Shadow.
Import ListNotations.
Local Open Scope positive_scope.
Local Open Scope Z_scope.

Lemma either_truth c r a b : truth (eval c r (either a b)) = truth (eval c r a) || truth (eval c r b).
Proof.
  unfold either. destruct (is_constant 0 a) eqn:A; [now rewrite (is_constant_eq _ _ A)|].
  destruct (is_constant 0 b) eqn:B; [now rewrite (is_constant_eq _ _ B), orb_false_r | apply truth_b2z].
Qed.

Lemma provided_truth c r a b : truth (eval c r (provided a b)) = truth (eval c r a) && truth (eval c r b).
Proof.
  unfold provided. destruct (is_constant 0 a) eqn:A; [now rewrite (is_constant_eq _ _ A)|].
  destruct (is_constant 1 b) eqn:B; [now rewrite (is_constant_eq _ _ B), andb_true_r | apply truth_b2z].
Qed.

Lemma negation_truth c r e : truth (eval c r (negation e)) = negb (truth (eval c r e)).
Proof. cbn [negation eval apply_binary]. rewrite truth_b2z. unfold truth. now rewrite negb_involutive. Qed.

Section Simulation.
  Variables (k : kernel) (C : certificate) (X : execution) (t : thread).
  Local Notation L := (launch_of X).
  Local Notation c := (context_of L t).
  Hypothesis admitted : admits k L.
  Hypothesis running : launched L t.
  Hypothesis goals_hold : Forall contradictory (shadow_goals C k).

  Local Notation is_true r e := (truth (eval c (get r) e)).

  (** * Runs of the shadow *)

  Definition reachable (rest : list frame) (r : registers) : Prop :=
    exists actions, runs c (start (shadow C (body k))) actions (State rest r).

  Lemma go v rest r a rest' r' :
    reachable rest r -> step c (State rest r) v = Some (a, State rest' r') -> reachable rest' r'.
  Proof. intros [actions Runs] Step. eexists. eapply runs_more; eassumption. Qed.

  Lemma never_fails s rest r : ~ reachable (Do (Fail s) :: rest) r.
  Proof.
    intros [actions Runs]. apply (runs_more _ _ _ _ 0 (Some (Failed s)) (State [] r)) in Runs; [| reflexivity].
    apply runs_logged in Runs as [log Log]. pose proof (log_faithful _ _ _ _ Log) as Faithful.
    assert (Refuted : Forall (refuted c) (goals (describe (fun _ _ => None) (shadow C (body k))
      (shadow_followed C) (shadow_hints C)) ++
      flat_map (fun d => match statement d with Fail _ => [facts (later d)] | _ => [] end)
        (steps (describe (fun _ _ => None) (shadow C (body k)) (shadow_followed C) (shadow_hints C))))).
    { pose proof goals_hold as Goals. unfold shadow_goals in Goals. rewrite Forall_map in Goals. revert Goals.
      apply Forall_impl. intros g Goal v Holds. apply (Goal c v), Forall_app. auto using one_thread_holds. }
    apply Forall_app in Refuted as [Inductive Failures].
    destruct (describe_sound _ _ _ _ _ _ _ Log Inductive) as [Trace Described].
    apply map_eq_app in Trace as (past & [| m []] & -> & _ & Last); try discriminate. injection Last as Performed.
    destruct (Described past m [] eq_refl) as (d & v & Step & [Statement Facts _ _]).
    apply Forall_elt in Faithful. unfold faithful in Faithful. rewrite Performed in Faithful.
    apply (Forall_each _ _ _ _ Failures) in Step. rewrite Statement, Faithful in Step. exact (Forall_inv Step v Facts).
  Qed.

  Lemma go_seq a b rest r : reachable (Do (Seq a b) :: rest) r -> reachable (Do a :: Do b :: rest) r.
  Proof. intros Here. now eapply (go 0 _ _ _ _ _ Here). Qed.

  Lemma go_never d rest r : reachable (Do (never d) :: rest) r -> is_true r d = false /\ reachable rest r.
  Proof.
    unfold never. destruct (is_constant 0 d) eqn:Plain; intros Here.
    - rewrite (is_constant_eq _ _ Plain). split; [reflexivity | now eapply (go 0 _ _ _ _ _ Here)].
    - eapply (go 0) in Here; [| reflexivity]. cbn [values] in Here. rewrite negation_truth in Here.
      destruct (is_true r d); [now apply never_fails in Here|]. split; [reflexivity | now eapply (go 0 _ _ _ _ _ Here)].
  Qed.

  (** * Registers and their shadows *)

  Definition mirrors (r marks r' : registers) : Prop :=
    forall x, get r' x~0 = get r x /\ (truth (get marks x) = true ->
      is_suspect C x = true /\ truth (get r' x~1) = true).

  Lemma plain_eval r r' e : (forall x, get r' x~0 = get r x) -> eval c (get r') (plain e) = eval c (get r) e.
  Proof. intros Same. apply rename_eval. intros []; try easy. intros _. apply Same. Qed.

  Lemma mirrored r marks r' e : mirrors r marks r' -> eval c (get r') (plain e) = eval c (get r) e.
  Proof. intros Mirrors. apply plain_eval, Mirrors. Qed.

  Lemma taint_sound r marks r' e : mirrors r marks r' -> tainted c r marks e = true -> is_true r' (taint C e) = true.
  Proof.
    intros Mirrors. induction e as [| x | | | op a IHa b IHb | | | test IH a IHa b IHb | op bits a IHa b IHb];
      cbn [tainted taint]; auto.
    - now intros [-> Marked]%(proj2 (Mirrors x)).
    - destruct (tainted c r marks a), (tainted c r marks b); try easy; destruct op; cbn [decides undecided];
        rewrite ?either_truth, ?provided_truth, ?either_truth, ?negation_truth, ?(mirrored _ _ _ _ Mirrors),
          ?negb_involutive;
        rewrite ?IHa, ?IHb by reflexivity; cbn [orb andb]; intros Open; rewrite ?Open; auto with bool.
    - rewrite either_truth. intros [->%IH | Chosen]%orb_prop; [reflexivity | apply orb_true_intro; right].
      destruct (expr_eqb _ _) eqn:Same; [apply expr_eqb_eq in Same; rewrite <- Same in IHb|].
      + destruct (is_true r test); auto.
      + cbn [eval]. rewrite (mirrored _ _ _ _ Mirrors). destruct (is_true r test); auto.
    - rewrite either_truth. intros [->%IHa | ->%IHb]%orb_prop; auto with bool.
  Qed.

  Lemma untainted r marks r' e : mirrors r marks r' -> is_true r' (taint C e) = false -> tainted c r marks e = false.
  Proof. intros Mirrors Clean. apply not_true_is_false. intros Taint%(taint_sound _ _ _ _ Mirrors). congruence. Qed.

  Lemma all_untainted r marks r' es : mirrors r marks r' ->
    is_true r' (fold_right either (Const 0) (map (taint C) es)) = false -> existsb (tainted c r marks) es = false.
  Proof.
    intros Mirrors. induction es as [| e es IH]; cbn [map fold_right existsb]; [easy |].
    rewrite either_truth, !orb_false_iff. intros []. eauto using untainted.
  Qed.

  (** After its mark is set, [x] may be given any value. *)
  Lemma go_mark x d rest r marks r' : mirrors r marks r' -> reachable (Do (mark C x d) :: rest) r' ->
    exists r'', reachable rest r'' /\ (forall y, get r'' y~0 = get r y) /\
      forall v bad, (bad = true -> is_true r' d = true) ->
        mirrors (set r x v) (set marks x (Z.b2z bad)) (set r'' x~0 v).
  Proof.
    intros Mirrors. unfold mark. destruct (is_suspect C x) eqn:Suspect;
      [intros Here; eapply (go 0) in Here; [| reflexivity] | intros [Clean Here]%go_never];
      (eexists; split; [exact Here|]); (split; [intros y; rewrite ?get_set; apply Mirrors|]);
      intros v bad Bad y; rewrite !get_set; cbn [Pos.eqb values];
      (destruct (Pos.eqb_spec y x) as [->|]; [rewrite truth_b2z | apply Mirrors]); intuition congruence.
  Qed.

  Lemma unclaimed_truth r s e : ~ claimed C L t s (eval c (get r) e) -> is_true r (unclaimed C s e) = true.
  Proof.
    rewrite <- claim_holds. unfold unclaimed. intros Unclaimed. destruct (is_constant 1 _) eqn:Plain.
    - rewrite (is_constant_eq _ _ Plain) in Unclaimed. now destruct Unclaimed.
    - now apply truth_spec, holds_negation.
  Qed.

  (** * The simulation *)

  (** A thread waits only at the top of its stack, where [in_step] treats it apart. *)
  Definition shadow_frame (f : frame) : frame :=
    match f with Do s => Do (shadow C s) | EndOf name => EndOf name | Waiting _ => Do (Fail 1%positive) end.

  Definition follows (rest : list frame) (r marks : registers) : Prop :=
    exists r', reachable (map shadow_frame rest) r' /\ mirrors r marks r'.

  Definition in_step (n : nat) (now : state) (marks : registers) : Prop :=
    follows (todo now) (values now) marks \/
    exists x rest, todo now = Waiting x :: rest /\
      forall v bad, action_at X (Event t n) = Some (Left v) -> (bad = true -> may_receive C X (Event t n)) ->
        follows rest (receive x v (values now)) (receive x (Z.b2z bad) marks).

  Lemma after_shadow name rest : after name (map shadow_frame rest) = map shadow_frame (after name rest).
  Proof. induction rest as [| [] rest IH]; cbn; auto. now destruct (Pos.eqb _ _). Qed.

  Lemma go_receiving s x a then_ rest r marks r' v bad :
    mirrors r marks r' -> reachable (Do (receiving C s x a then_) :: rest) r' -> fits (8 * width a) v = true ->
    (bad = true -> ~ claimed C L t s (eval c (get r) (address a))) ->
    exists r'', reachable (Do then_ :: rest) r'' /\ mirrors (set r x v) (set marks x (Z.b2z bad)) r''.
  Proof.
    intros Mirrors [_ Here%go_seq]%go_seq%go_never Fits Bad.
    destruct (go_mark _ _ _ _ _ _ Mirrors Here) as (r'' & Marked%go_seq & _ & Later).
    exists (set r'' x~0 v). split; [eapply (go v _ _ _ _ _ Marked); unfold step; cbn [todo values]; now rewrite Fits|].
    apply Later. intros Unclaimed%Bad. apply unclaimed_truth. now rewrite (mirrored _ _ _ _ Mirrors).
  Qed.

  Lemma go_meeting n s x mask what offer lane rest r marks :
    follows (Do (Meet s x mask what offer lane) :: rest) r marks ->
    action_at X (Event t n) = Some (Arrived s (group_of c r mask what) what (eval c (get r) offer) (eval c
      (get r) lane)) ->
    in_step (S n) (State (Waiting x :: rest) r) marks /\
    (tainted c r marks offer = true -> offers_unclaimed C X (Event t n)).
  Proof.
    intros (r' & Here & Mirrors) Action. cbn [map shadow_frame shadow] in Here.
    destruct (match what with CShuffle => _ | _ => _ end) as [offered received] eqn:Kind.
    apply go_seq, go_never, proj2, go_seq, go_never in Here as [Offer Here]. split.
    - right. exists x, rest. split; [reflexivity|]. intros v bad Leaves Bad. cbn [values].
      destruct x as [x|]; [| exists r'; split; [now eapply (go 0 _ _ _ _ _ Here) | assumption]].
      destruct (go_mark _ _ _ _ _ _ Mirrors (go_seq _ _ _ _ Here)) as (r'' & Marked & _ & Later).
      exists (set r'' x~0 v). eapply (go 0) in Marked; [| reflexivity]. split; [now eapply (go v _ _ _ _ _ Marked)|].
      apply Later. intros Receives%Bad. unfold may_receive in Receives. cbn [thread_of index_of pred] in Receives.
      rewrite Leaves, Action in Receives. destruct what; try easy.
      destruct mask; injection Kind as _ <-; [| reflexivity].
      apply unclaimed_truth. now rewrite (rank_of_lane_eval k), (mirrored _ _ _ _ Mirrors).
    - intros Taint%(taint_sound _ _ _ _ Mirrors). rewrite provided_truth, Taint in Offer.
      destruct what, mask; injection Kind as <- _; try discriminate. do 4 eexists. split; [exact Action|].
      cbn [thread_of]. rewrite <- (rank_term_eval k _ admitted t (get r')), <- claim_holds. intros Holds%truth_spec.
      now rewrite Holds in Offer.
  Qed.

  Lemma simulation n now marks last : marked k X (may_receive C X) t n now marks last ->
    in_step n now marks /\ (last = true -> offers_unclaimed C X (Event t (pred n))).
  Proof.
    induction 1 as [| n [todo r] marks before v a next bad c later _ [[Follows |
      (x & rest & Waits & Later)] _] Step Action Bad];
      [| subst c later ..].
    - split; [left | easy]. exists (PositiveMap.empty Z). split; [eexists; constructor|].
      intros x. unfold get. cbn [start values]. now rewrite !PositiveMap.gempty.
    - pose proof Follows as (r' & Here & Mirrors). unfold step in Step. unfold marks_after, output.
      cbn [Semantics.todo values] in *.
      destruct todo as [| [s | name | x] rest]; [easy | | | now apply never_fails in Here].
      2: { injection Step as <- <-. split; [left | easy]. exists r'. split; [now eapply (go 0 _ _ _ _ _ Here) | easy]. }
      destruct s; cbn [map shadow_frame shadow] in Here; try destruct (fits _ v) eqn:Fits; try discriminate;
        try (injection Step as <- <-; first [lapply Action; [clear Action;
          intros Action | discriminate] | clear Action Bad]);
        try (split; [left | easy]; exists r'; split; [| easy]; cbn [Semantics.todo]; rewrite <- ?after_shadow;
             first [now eapply (go 0 _ _ _ _ _ Here) | exact (proj2 (go_never _ _ _ Here))]);
        try (unfold may_receive in Bad; rewrite Action in Bad; [idtac]).
      + destruct (go_mark _ _ _ _ _ _ Mirrors (go_seq _ _ _ _ Here)) as (r'' & Marked & Same & Later).
        split; [left | easy]. eexists. split; [now eapply (go 0 _ _ _ _ _ Marked)|]. cbn [values].
        rewrite (plain_eval r) by assumption. now apply Later, taint_sound.
      + destruct (go_mark _ _ _ _ _ _ Mirrors (go_seq _ _ _ _ Here)) as (r'' & Marked & _ & Later).
        split; [left | easy]. eexists. split; [| now apply (Later v false)].
        eapply (go v _ _ _ _ _ Marked). unfold step. cbn [Semantics.todo values]. now rewrite Fits.
      + clear Action Bad. destruct (is_true r e) eqn:Holds; [injection Step as <- <- | easy].
        apply go_seq, go_never, proj2 in Here.
        split; [left | easy]. exists r'. split; [| easy]. eapply (go 0 _ _ _ _ _ Here). unfold step.
        cbn [Semantics.todo values].
        now rewrite (mirrored _ _ _ _ Mirrors), Holds.
      + destruct (go_receiving _ _ _ _ _ _ _ _ _ _ Mirrors Here Fits Bad) as (r'' & Received & Later).
        split; [left | easy]. exists r''. split; [now eapply (go 0 _ _ _ _ _ Received) | easy].
      + apply go_seq, go_never, proj2, go_never in Here as [Clean Here]. cbn [values].
        rewrite (untainted _ _ _ _ Mirrors Clean). split; [left; now exists r' | easy].
      + destruct (go_receiving _ _ _ _ _ _ _ _ _ _ Mirrors Here Fits Bad) as (r'' & [Clean Received]%go_never & Later).
        cbn [values]. rewrite (untainted _ _ _ _ Later Clean). split; [left; now exists r'' | easy].
      + exact (go_meeting _ _ _ _ _ _ _ _ _ _ Follows Action).
      + apply go_seq, go_never, proj2 in Here. eapply (go 0) in Here; [| reflexivity]. cbn [values] in Here.
        rewrite (mirrored _ _ _ _ Mirrors) in Here. split; [left | easy]. exists r'. now destruct (is_true r e).
    - unfold step in Step. unfold marks_after, output. cbn [Semantics.todo values] in *. subst todo. injection Step
    as <- <-.
      split; [left | easy]. specialize (Later v bad (Action ltac:(discriminate)) Bad). now destruct x.
  Qed.

  Theorem shadow_sound n now marks last : marked k X (may_receive C X) t n now marks last ->
    existsb (tainted c (values now) marks) (controls now) = false /\ (last = true ->
      offers_unclaimed C X (Event t (pred n))).
  Proof.
    intros [Step Offers]%simulation. split; [| assumption]. unfold controls.
    destruct Step as [(r' & Here & Mirrors) | (x & rest & -> & _)]; [| reflexivity].
    destruct (todo now) as [| [[| | | | | | | | | ? ? [mask|] what | | | | | | |] | |] rest]; try reflexivity;
      cbn [map shadow_frame shadow] in Here; try exact (all_untainted _ _ _ _ Mirrors (proj1 (go_never _ _ _ Here)));
      [.. | destruct what |];
      apply go_seq, go_never, proj1 in Here; rewrite ?either_truth, ?orb_false_iff in Here; cbn [existsb];
      now rewrite !(untainted _ _ _ _ Mirrors) by tauto.
  Qed.
End Simulation.
