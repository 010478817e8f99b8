(** No barrier divergence: of two threads that wait for each other, the one with fewer boundaries behind it
    is at a meeting that the other has reached too. *)

From Coq Require Import ZArith Bool List Lia.
From Cuq Require Export Kernel.Safety Proof.Agreement.
Import ListNotations.
Local Open Scope Z_scope.

Lemma thread_eq_dec (t u : thread) : {t = u} + {t <> u}.
Proof. decide equality; apply Z.eq_dec. Qed.

Lemma some_case_applies L t u p :
  exists conditions V, In (conditions, V) (cases_of p) /\ situates L t u conditions /\
    situates L u t conditions.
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
  split; auto; (apply situates_app; [apply situates_app|]); eauto using in_one_block_holds, two_threads_hold.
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

Theorem divergence_goals_sound k C : Forall contradictory (divergence_goals k C) -> divergence_free k.
Proof.
  intros Goals X Executes e f [First Second].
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
