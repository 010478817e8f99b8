(** No barrier divergence: of two threads that wait for each other, the one with fewer boundaries behind it
    is at a meeting that the other has reached too. *)

From Coq Require Import ZArith Bool List Lia.
From Cuq Require Export Kernel.Safety Proof.Agreement.
Import ListNotations.
Local Open Scope Z_scope.

Lemma thread_eq_dec (t u : thread) : {t = u} + {t <> u}.
Proof. decide equality; apply Z.eq_dec. Qed.

Lemma some_case_applies L t u p :
  exists conditions V, In (conditions, V) (cases_of p) /\ true_of_pair L t u conditions /\
    true_of_pair L u t conditions.
Proof.
  induction p as [V | class apart together (conditions & V & Found & There & Back)].
  - exists [], V. simpl. repeat split; auto; constructor.
  - pose (value y := eval (context_of L y) (fun _ => 0) class).
    assert (Alike : forall y z v w, jointly L y z v w (alike (without_variables class)) <-> value y = value z).
    { intros. now rewrite alike_holds, !without_variables_eval. }
    cbn [cases_of]. destruct (Z.eq_dec (value t) (value u)).
    + exists (alike (without_variables class) :: conditions), V.
      split; [right; apply in_map_iff; now exists (conditions, V)|].
      split; constructor; auto; now apply Alike.
    + eexists _, apart. split; [now left|].
      split; repeat constructor; apply holds_negation; intros Same%Alike; congruence.
Qed.

(** The goals of a plan include those of a view that serves these two threads. *)
Lemma plan_serves k X p more t u :
  executes X k -> Forall contradictory (plan_goals k p more) ->
  launched (launch_of X) t -> launched (launch_of X) u -> t <> u -> block t = block u ->
  exists V setting, partners X setting t u /\ Forall contradictory (thread_goals k V (description_of k V)) /\
    Forall contradictory (more V (steps (description_of k V)) setting).
Proof.
  intros Executes Goals First Second Different Block. pose proof (launch_admitted _ _ Executes) as Admits.
  pose proof (ranks_differ _ _ _ First Second Different Block) as Rank.
  destruct (some_case_applies (launch_of X) t u p) as (conditions & V & Found & There & Back).
  apply (Forall_each _ _ _ _ Goals), Forall_app in Found. eexists V, _. split; [| exact Found].
  split; auto; (apply true_of_pair_app; [apply true_of_pair_app|]); eauto using in_one_block_holds, two_threads_hold.
Qed.

Section Waiting.
  Variables (k : kernel) (X : execution) (V : view) (setting : list expr).
  Hypothesis executed : executes X k.
  Hypothesis thread_goals_hold : Forall contradictory (thread_goals k V (description_of k V)).
  Hypothesis phase_goals_hold :
    Forall contradictory (phase_goals V (steps (description_of k V)) setting (fun _ => true)).

  (** [t] has [n] boundaries behind it and is at one more, which [u] has not reached. *)
  Lemma missing_is_behind e u : partners X setting (thread_of e) u -> misses X e u ->
    exists n, (exists past, begins k X (thread_of e) past /\ count V past = S n) /\
              (forall past, begins k X u past -> (count V past <= n)%nat).
  Proof.
    intros Partners (s & g & n & ((what & offer & lane & Action) & _) & _ & Names & Absent).
    destruct (event_transition _ _ _ executed thread_goals_hold _ _ Action)
      as (past & m & rest & Log & Place & Performed).
    apply begins_all, begins_with in Log.
    pose proof (membership _ _ _ _ _ executed thread_goals_hold phase_goals_hold _ _ _ _ _ _ _ _ _ Partners Log
      Performed) as Member.
    destruct (at_boundary V m) eqn:Boundary; [| destruct Member; now destruct g].
    exists (count V past). split.
    - eexists. split; [exact Log|]. rewrite count_app, count_cons, Boundary. apply Nat.add_1_r.
    - intros others Begins. apply Nat.nlt_ge. intros (past' & m' & rest' & -> & Boundary' & Count)%nth_boundary.
      apply (Absent (Event u (length past')) eq_refl). rewrite Place.
      eapply (boundaries_meet _ _ _ _ _ executed thread_goals_hold phase_goals_hold _ _ past m past' m');
        eauto using begins_with.
  Qed.
End Waiting.

(** An arrival at a warp operation, as the descriptions of a thread's run have it. *)
Lemma arrival_described c update program followed hints actions now s mask what offer lane :
  let r := describe update program followed hints in
  runs c (start program) actions now -> Forall (refuted c) (goals r) ->
    In (Arrived s (Lanes mask what) what offer lane) actions ->
  exists d v x m offer lane, In d (steps r) /\ statement d = Meet s x (Some m) what offer lane /\
    Forall (holds c v) (facts (later d)) /\ forall term, term_of (earlier d) m = Some term -> eval c v term = mask.
Proof.
  intros r [log Log]%runs_logged Goals. destruct (describe_sound _ _ _ _ _ _ _ Log Goals) as [<- Described].
  intros (m & Performed & (past & rest & ->)%in_split)%in_map_iff.
  destruct (Described _ _ _ eq_refl) as (d & v & Step & [Same Facts Terms _]).
  apply log_faithful, Forall_elt in Log. unfold faithful in Log. rewrite Performed, <- Same in Log.
  destruct Log as (x & [e|] & offer' & lane' & Doing & [= ->] & _). exists d, v, x, e, offer', lane'.
  eauto 6 using term_of_eval.
Qed.

Lemma runs_collective c from actions now s mask what own offer lane :
  runs c from actions now -> In (Arrived s (Lanes mask what) own offer lane) actions -> own = what.
Proof.
  induction 1 as [| actions now v a next _ IH Step]; [easy|]. intros [| Last]%in_app_or; [auto|]. unfold step in Step.
  destruct (todo now) as [|[[]| |]]; try destruct (fits _ v); try destruct (truth _); try discriminate;
    injection Step as <- _; try now destruct Last. destruct Last as [Last | []]. destruct mask0; congruence.
Qed.

Lemma one_thread_goals k L t goals_ : admits k L -> launched L t ->
  Forall contradictory (map (fun g => g ++ one_thread k) goals_) -> Forall (refuted (context_of L t)) goals_.
Proof.
  intros Admits Launched. rewrite Forall_map. apply Forall_impl. intros g Goal v Holds.
  apply (Goal (context_of L t) v), Forall_app. auto using one_thread_holds.
Qed.

Lemma own_lane_goals_sound k X V : executes X k -> Forall contradictory (thread_goals k V (description_of k V)) ->
  Forall contradictory (flat_map (own_lane_goal k) (steps (description_of k V))) -> masks_name_their_lanes k X.
Proof.
  intros Admits%launch_admitted Thread Goals t next now s [| mask what] own offer lane Launched _ Runs Found;
    repeat split.
  rewrite (runs_collective _ _ _ _ _ _ _ _ _ _ Runs Found) in Found.
  apply (one_thread_goals _ _ _ _ Admits Launched), Forall_app, proj1 in Thread.
  destruct (arrival_described _ _ _ _ _ _ _ _ _ _ _ _ Runs Thread Found) as
    (d & v & ? & m & ? & ? & Step & Doing & Facts & Mask).
  apply (Forall_each _ _ _ _ Goals) in Step. unfold own_lane_goal in Step. rewrite Doing in Step.
  destruct (term_of _ m) as [term|]; [rewrite <- (Mask _ eq_refl) | now apply not_impossible in Step].
  destruct (names_every_lane term) eqn:Full; [rewrite (is_constant_eq _ _ Full); apply Z.ones_spec_low,
    Z.mod_pos_bound; lia|].
  apply not_false_is_true. intros Absent. apply (Forall_inv Step (context_of (launch_of X) t) v).
  constructor; [| apply Forall_app; auto using one_thread_holds].
  rewrite holds_negation, has_lane_holds. unfold lane_term. cbn [eval]. rewrite (rank_term_eval k _ Admits).
  unfold lane_of in Absent. cbn [apply_binary]. congruence.
Qed.

Theorem convergence_goals_sound k p : Forall contradictory (convergence_goals k p) -> divergence_free k.
Proof.
  intros [Goals Lanes]%Forall_app X Executes. split.
  { apply (own_lane_goals_sound k X (first_view p)); auto.
    destruct p; apply Forall_app, proj1, Forall_app, proj1 in Goals; exact Goals. }
  intros e f [First Second].
  pose proof First as (s & g & n & Arrival & Launched & Names & Absent).
  pose proof Second as (_ & _ & _ & _ & Launched' & _).
  destruct (thread_eq_dec (thread_of e) (thread_of f)) as [Same | Different].
  - apply (Absent e Same). split; [now rewrite Same at 2 | eauto 7].
  - destruct (plan_serves _ _ _ _ _ _ Executes Goals Launched' Launched Different (proj1 Names))
      as (V & setting & Partners & Thread & Phase).
    destruct (missing_is_behind _ _ _ _ Executes Thread Phase _ _ Partners First)
      as (i & (past & Begins & Count) & Behind).
    destruct (missing_is_behind _ _ _ _ Executes Thread Phase _ _ (partners_sym _ _ _ _ Partners) Second)
      as (j & (past' & Begins' & Count') & Behind').
    apply Behind in Begins'. apply Behind' in Begins. lia.
Qed.

Corollary divergence_goals_sound k C : Forall contradictory (divergence_goals k C) -> divergence_free k.
Proof. apply convergence_goals_sound. Qed.
