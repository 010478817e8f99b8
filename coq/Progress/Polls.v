(** Two ghosts count a thread's effects and its failed polls. A loop ends if an invariant bounds its trips. It waits
    if invariants bound its effects, and its trips beyond the failed polls ([endless_loop_waits]).
    Mirrored by [cuq_lsp/prove/progress/polls.py]. *)

From Coq Require Import ZArith Bool List Lia.
From Cuq Require Export Progress.Loops Proof.Pairs Protocol.History Protocol.Memory.
From Cuq Require Proof.Obligations.
Import ListNotations.
Local Open Scope positive_scope.
Local Open Scope Z_scope.

(** A read at one of these sites is a failed poll if it meets the condition. There [Var 1] is the value read, [Var 2]
    the offset, [Var 3] the number of earlier actions, and any other variable that ghost of [History].
    Values from [ceiling] upwards count as equal, as they do to a lock that is taken by a swap. *)
Record polling := Polling { polls : list (site * expr); ceiling : Z }.

Definition effects : positive := 2.
Definition failures : positive := 3.

Definition site_in (a : action) : option site :=
  match mark_of a with Some (xO s) => Some s | _ => None end.

Definition reading (past : list action) (a : action) (x : positive) : Z :=
  match x with 1 => value_in a | 2 => offset_in a | 3 => history past clock | _ => history past x end%positive.

Definition on_leaving : expr -> expr := rename (fun e => match e with Var x => Var x~0~0 | _ => e end).

Definition in_two_states (s : stmt) : expr -> expr :=
  rename (fun e => match e with
                   | Var 1 => value_term s
                   | Var 2 => offset_term s
                   | Var 3 => Var clock~1~0
                   | Var g => Var g~1~0
                   | _ => e
                   end%positive).

(** Does not change as the loop runs. *)
Fixpoint is_fixed (e : expr) : bool :=
  match e with
  | Var (xI _) | Const _ | Param _ | Special _ _ => true
  | Var _ => false
  | Binary _ a b | Float _ _ a b => is_fixed a && is_fixed b
  | Count _ a | Wrap _ _ a => is_fixed a
  | Select test a b => is_fixed test && is_fixed a && is_fixed b
  end.

Definition is_bounded (quantity : expr) (hint : loop_hint) : bool :=
  existsb (fun e => match e with Binary OLe a bound => expr_eqb quantity a && is_fixed bound | _ => false end)
    (invariants hint).

Definition ends_or_waits (hint : loop_hint) : bool :=
  is_bounded (Var 1%positive) hint ||
  is_bounded (Var effects~1~0) hint && is_bounded (Binary OSub (Var 1%positive) (Var failures~1~0)) hint.

Lemma is_fixed_eval c now before trips e :
  is_fixed e = true -> eval c (both_states now before trips) e = eval c (both_states before before 0) e.
Proof.
  induction e as [| [] | | | | | | |]; simpl; try easy; rewrite ?andb_true_iff; intros Fixed;
    rewrite ?IHe, ?IHe1, ?IHe2, ?IHe3 by tauto; reflexivity.
Qed.

Lemma bounded_by c quantity hint before : is_bounded quantity hint = true -> exists bound, forall now trips,
  Forall (holds c (both_states now before trips)) (invariants hint) ->
    eval c (both_states now before trips) quantity <= bound.
Proof.
  intros ([| | | | [] a bound | | | |] & Listed & Shape)%existsb_exists; try discriminate.
  apply andb_prop in Shape as [<-%expr_eqb_eq Fixed]. eexists. intros now trips All.
  apply (proj1 (Forall_forall _ _) All), holds_le in Listed. rewrite (is_fixed_eval _ _ _ _ bound Fixed) in Listed.
  exact Listed.
Qed.

Section Counting.
  Variable test : list action -> action -> bool.

  Fixpoint how_many (past actions : list action) : Z :=
    match actions with [] => 0 | a :: rest => Z.b2z (test past a) + how_many (past ++ [a]) rest end.

  Lemma how_many_app actions : forall past more,
    how_many past (actions ++ more) = how_many past actions + how_many (past ++ actions) more.
  Proof.
    induction actions as [| a rest IH]; intros past more; simpl; [now rewrite app_nil_r|].
    rewrite IH, <- app_assoc. simpl. lia.
  Qed.

  Lemma how_many_range actions : forall past, 0 <= how_many past actions <= Z.of_nat (length actions).
  Proof.
    induction actions as [| a rest IH]; intros past; [easy|]. specialize (IH (past ++ [a])). cbn [how_many length].
    destruct (test past a); cbn [Z.b2z]; lia.
  Qed.

  Lemma a_late_one n actions : Z.of_nat n < how_many [] actions ->
    exists past a rest, actions = past ++ a :: rest /\ (n <= length past)%nat /\ test past a = true.
  Proof.
    induction actions as [| a past IH] using rev_ind; [simpl; lia|]. rewrite how_many_app. cbn [how_many app].
    pose proof (how_many_range past []). destruct (test past a) eqn:Test; cbn [Z.b2z]; intros Many.
    - exists past, a, []. repeat split; [lia | assumption].
    - destruct IH as (first & b & rest & -> & ?); [lia|]. exists first, b, (rest ++ [a]). now rewrite <- app_assoc.
  Qed.
End Counting.

Section Polls.
  Variable P : polling.

  Definition condition_at (a : action) : option expr :=
    match site_in a with Some s => if is_reading a then Obligations.lookup s (polls P) else None | None => None end.

  (** Of the writes, only a poll that leaves its cell as it was. *)
  Definition changes_nothing (a : action) : bool :=
    negb (is_writing a) ||
    if condition_at a then Z.min (value_in a) (ceiling P) =? Z.min (written_in a) (ceiling P) else false.

  (** Any action is, but a fence and a read that changes nothing. *)
  Definition is_effect (a : action) : bool :=
    match a with Fenced _ _ _ => false | _ => negb (is_reading a && changes_nothing a) end.

  Definition fails (c : context) (past : list action) (a : action) : bool :=
    match condition_at a with Some e => truth (eval c (reading past a) e) | None => false end.

  Definition effect_term (s : stmt) : expr :=
    let capped e := Binary OMin e (Const (ceiling P)) in
    match s with
    | Update site _ a e _ =>
        if Obligations.lookup site (polls P)
        then Binary ONe (capped (value_term s)) (capped (Wrap (8 * width a) false (on_leaving e))) else Const 1
    | Load _ _ _ | Fence _ _ _ => Const 0
    | _ => Const 1
    end.

  Definition count_polls (s : stmt) (ghost : positive) : option expr :=
    let more := Binary OAdd (Var ghost~1~0) in
    match ghost with
    | 2 => match effect_term s with Const 0 => None | e => Some (more e) end
    | 3 => option_map (fun e => more (Select (in_two_states s e) (Const 1) (Const 0))) (condition_at (sample s))
    | _ => remember s ghost
    end%positive.

  Variable c : context.

  Definition effects_in : list action -> list action -> Z := how_many (fun _ => is_effect).

  Lemma effect_term_eval m ghost : faithful c m ->
    eval c (both_states (store_of (on_exit m) ghost) (store_of (on_entry m) ghost) 0) (effect_term (doing m))
    = Z.b2z (is_effect (performed m)).
  Proof.
    unfold faithful. destruct (performed m); try now intros ->.
    2: now intros (? & ? & ? & ? & -> & _).
    2: now intros (? & -> & _).
    intros (a & Access & -> & -> & -> & -> & Values).
    destruct (doing m); try easy; try destruct reduction; injection Access as <- <- <-; try reflexivity;
      destruct Values as (-> & _ & ->); unfold is_effect, changes_nothing, condition_at;
      cbn [effect_term site_in mark_of operation_at is_reading]; destruct (Obligations.lookup _ _); try reflexivity;
      cbn [eval apply_binary value_term];
      unfold on_leaving; now rewrite (rename_eval _ _ _ c (get (on_exit m))) by now intros [].
  Qed.

  Lemma sample_condition m : faithful c m -> condition_at (sample (doing m)) = condition_at (performed m).
  Proof.
    intros True_to. unfold condition_at, site_in. rewrite (sample_mark _ _ True_to). revert True_to. unfold faithful.
    destruct (performed m); try (now intros ->);
      [intros (a & ->%sample_access & _) | destruct g | intros (? & -> & _)]; reflexivity.
  Qed.

  Lemma ghosts_count_polls log : Forall (faithful c) log -> forall g, let actions := map performed log in
    ghosts c count_polls log g =
    match g with 2 => effects_in [] actions | 3 => how_many (fails c) [] actions | _ => history actions g end%positive.
  Proof.
    induction log as [| m log IH] using rev_ind; [now intros _ [[]|[]|]|].
    intros [Earlier True_to%Forall_inv]%Forall_app g. specialize (IH Earlier). cbv zeta in *. unfold effects_in in *.
    rewrite ghosts_last, map_app. simpl map. rewrite !how_many_app, history_last. cbn [how_many app]. unfold advance.
    destruct (terms_of_transition c m (ghosts c count_polls log) (ghosts c count_polls log) True_to) as [Offset Value].
    destruct g as [[here|here|]|[here|here|]|]; cbn [count_polls remember note]; unfold marked;
      rewrite ?(sample_mark _ _ True_to);
      try destruct (match mark_of (performed m) with Some _ => _ | None => _ end);
      try assumption; try (cbn [eval apply_binary both_states store_of]; now rewrite IH).
    - change (fails c ?past ?a) with (match condition_at a with Some e => truth (eval c (reading past a) e) | None =>
        false end).
      rewrite (sample_condition _ True_to).
      destruct (condition_at _) as [e|]; cbn [option_map eval apply_binary both_states store_of]; rewrite IH;
        [| simpl; lia].
      unfold in_two_states. rewrite (rename_eval _ _ _ c (reading (map performed log) (performed m)));
        [now destruct (truth _)|].
      intros [| [[]|[]|] | | | | | | |]; try easy; intros _; apply IH.
    - rewrite <- (effect_term_eval m (ghosts c count_polls log) True_to), Z.add_0_r, <- (IH 2%positive).
      destruct (effect_term _) as [[]| | | | | | | |]; try reflexivity. symmetry. apply Z.add_0_r.
  Qed.

  Theorem endless_loop_waits alive hint : ends_or_waits hint = true -> loops_for_ever c count_polls alive hint ->
    exists bound, forall n, ~ ~ exists actions now,
      alive actions now /\ Z.of_nat n < how_many (fails c) [] actions /\ effects_in [] actions <= bound.
  Proof.
    intros [Ends_ | [Few Polls]%andb_prop]%orb_prop [before Endless].
    - destruct (bounded_by c _ _ before Ends_) as [bound Bound]. destruct (Endless (S (Z.to_nat bound))).
      intros (past & frames & regs & _ & _ & Beyond%Bound). cbn [eval both_states] in Beyond. lia.
    - destruct (bounded_by c _ _ before Few) as [bound Bound], (bounded_by c _ _ before Polls) as [spare Spare].
      exists bound. intros n Never. apply (Endless (S n + Z.to_nat spare)%nat).
      intros (past & frames & regs & Here & Faithful & All). apply Here. intros Alive.
      specialize (Bound _ _ All). specialize (Spare _ _ All).
      cbn [eval apply_binary both_states store_of] in Bound, Spare.
      rewrite ghosts_count_polls in Bound, Spare by assumption. cbn [failures] in Spare.
      apply Never. eexists _, _. split; [exact Alive | split; [lia | exact Bound]].
  Qed.
End Polls.
