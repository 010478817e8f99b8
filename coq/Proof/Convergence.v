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

  Hypothesis desertion_goals_hold : Forall contradictory (desertion_goals V (steps (description_of k V)) setting).

  (** A lane that has returned passed fewer boundaries than the one that misses it, and so left it before one. *)
  Lemma nobody_deserts e u s mask instruction n : partners X setting (thread_of e) u ->
    arrival X e s (Lanes mask (CAligned instruction)) n -> misses X e u -> ~ In Returned (trace X u).
  Proof.
    intros Partners [(what & offer & lane & Action) _] Misses [index Returns]%In_nth_error.
    pose proof (last_described _ _ _ executed thread_goals_hold) as Described.
    pose proof (partners_sym _ _ _ _ Partners) as Back. pose proof Partners as [Launched Launched' _ _ Placed].
    destruct (missing_is_behind _ _ Partners Misses) as (i & (passed & Begins & Count) & Behind).
    pose proof desertion_goals_hold as Goal. unfold desertion_goals in Goal.
    rewrite (proj2 (existsb_exists _ _)) in Goal.
    2: { destruct (event_transition _ _ _ executed thread_goals_hold _ _ Action) as (past & m & ? & Log & _ & Performed).
      destruct (Described _ _ _ Launched (begins_with _ _ _ _ _ _ (begins_all _ _ _ _ Log))) as (d & v & Seen).
      exists d. split; [apply Seen|]. unfold is_aligned. rewrite (same_statement _ _ _ _ _ _ Seen).
      pose proof (is_faithful _ _ _ _ _ _ _ _ Seen) as Doing. unfold faithful in Doing. rewrite Performed in Doing.
      now destruct Doing as (? & [] & ? & ? & -> & [= _ <-] & _). }
    destruct (event_transition _ _ _ executed thread_goals_hold (Event u index) _ Returns)
      as (past' & m' & ? & Begins'%begins_all%begins_with & _ & Performed). cbn [thread_of] in Begins'.
    destruct (nth_boundary V passed (count V past')) as (past & m & rest & -> & Boundary & Equal).
    { apply begins_app, Behind in Begins'. lia. }
    apply begins_with in Begins.
    destruct (Described _ _ _ Launched' Begins') as (a & v & First), (Described _ _ _ Launched Begins) as (b & w & Second).
    pose proof (is_faithful _ _ _ _ _ _ _ _ First) as Doing. unfold faithful in Doing. rewrite Performed in Doing.
    apply (Forall_each _ _ _ a) in Goal; [| apply First]. cbv beta in Goal.
    rewrite (same_statement _ _ _ _ _ _ First), Doing in Goal.
    apply (Forall_each _ _ _ b) in Goal; [| eauto using described_boundary].
    apply (in_one_phase_sound _ _ executed _ thread_goals_hold _ _ _ Placed _ _ _ _ _ _ _ _ _ Goal First Second).
    - eapply (agreement _ _ _ _ _ executed thread_goals_hold phase_goals_hold); eauto using begins_app.
    - destruct Misses as (s' & g & ? & [(? & ? & ? & Again) _] & _ & [_ Names] & _).
      rewrite Action in Again. injection Again as _ <- _ _ _. repeat constructor. apply alike_holds.
      unfold warp_term. cbn [eval]. rewrite !(rank_term_eval k _ (launch_admitted _ _ executed)). symmetry. apply Names.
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

Lemma full_warp_goals_sound k X V e s mask instruction n : executes X k ->
  Forall contradictory (thread_goals k V (description_of k V)) ->
  Forall contradictory (full_warp_goals k (steps (description_of k V))) ->
  arrival X e s (Lanes mask (CAligned instruction)) n -> launched (launch_of X) (thread_of e) ->
  32 * warp_of (thread_of e) + 32 <= volume (block_dim (launch_of X)).
Proof.
  intros Executes Thread Goals [(own & offer & lane & Found%nth_error_In) _] Launched.
  pose proof (launch_admitted _ _ Executes) as Admits. destruct (threads_run _ _ Executes (thread_of e)) as [now Runs].
  rewrite (runs_collective _ _ _ _ _ _ _ _ _ _ Runs Found) in Found.
  apply (one_thread_goals _ _ _ _ Admits Launched), Forall_app, proj1 in Thread.
  destruct (arrival_described _ _ _ _ _ _ _ _ _ _ _ _ Runs Thread Found) as (d & v & ? & ? & ? & ? & Step & Doing & Facts & _).
  unfold full_warp_goals in Goals. rewrite Forall_map, Forall_forall in Goals. apply Z.nlt_ge. intros Short.
  refine (Goals d _ (context_of (launch_of X) (thread_of e)) v _).
  - apply filter_In. unfold is_aligned. now rewrite Doing.
  - constructor; [| apply Forall_app; auto using one_thread_holds].
    apply holds_lt. unfold warp_term. cbn [eval]. now rewrite (rank_term_eval k _ Admits).
Qed.

Lemma misses_another X e u : misses X e u -> thread_of e <> u.
Proof.
  intros (s & g & n & Arrival & _ & Names & Absent) <-. apply (Absent e eq_refl). split; [assumption | eauto 7].
Qed.

Theorem convergence_goals_sound k p : Forall contradictory (convergence_goals k p) -> divergence_free k.
Proof.
  intros [Goals [Lanes Full]%Forall_app]%Forall_app X Executes.
  assert (Forall contradictory (thread_goals k (first_view p) (description_of k (first_view p)))) as Alone.
  { destruct p; apply Forall_app, proj1, Forall_app, proj1 in Goals; exact Goals. }
  assert (forall e s g n, arrival X e s g n -> launched (launch_of X) (thread_of e)) as Launched.
  { intros e s g n [(? & ? & ? & Found%nth_error_In) _]. apply (only_launched _ _ Executes).
    now destruct (trace X _). }
  assert (forall e u, misses X e u -> exists V setting, let ds := steps (description_of k V) in
    partners X setting (thread_of e) u /\ Forall contradictory (thread_goals k V (description_of k V)) /\
    Forall contradictory (phase_goals V ds setting (fun _ => true) ++ desertion_goals V ds setting)) as Served.
  { intros e u Misses. pose proof Misses as (s & g & n & Arrival & Other & [Block _] & _).
    apply (plan_serves _ _ _ _ _ _ Executes Goals); eauto using misses_another. }
  split; [split|].
  - now apply (own_lane_goals_sound k X (first_view p)).
  - intros e s mask instruction n Arrival. split; [eapply full_warp_goals_sound; eauto|]. intros u Misses.
    destruct (Served _ _ Misses) as (V & setting & Partners & Thread & [Phase Desertion]%Forall_app).
    eapply nobody_deserts; eassumption.
  - intros e f [First Second].
    destruct (Served _ _ First) as (V & setting & Partners & Thread & [Phase _]%Forall_app).
    destruct (missing_is_behind _ _ _ _ Executes Thread Phase _ _ Partners First)
      as (i & (past & Begins & Count) & Behind).
    destruct (missing_is_behind _ _ _ _ Executes Thread Phase _ _ (partners_sym _ _ _ _ Partners) Second)
      as (j & (past' & Begins' & Count') & Behind').
    apply Behind in Begins'. apply Behind' in Begins. lia.
Qed.

Corollary divergence_goals_sound k C : Forall contradictory (divergence_goals k C) -> divergence_free k.
Proof. apply convergence_goals_sound. Qed.
