(** The checker for kernels whose loops all end by themselves, and its soundness ([certified_hang_free]).
    Mirrored by [cuq_lsp/prove/progress/prover.py]. *)

From Coq Require Import ZArith Bool List Lia.
From Cuq Require Export Progress.Standstill Progress.Rings.
Import ListNotations.

Record termination := Termination {
  watched_keys : list key;
  bounding_hints : list loop_hint;
  polled : polling;
  nested_masks : list expr  (* the widest first *)
}.

Definition description_for (k : kernel) (T : termination) : result :=
  describe (count_polls (polled T)) (body k) (watched_keys T) (bounding_hints T).

Definition terminates (k : kernel) (T : termination) (why : list refutation) : bool :=
  let r := description_for k T in
  (loops_in (body k) <=? length (bounding_hints T)) && forallb ends_or_waits (bounding_hints T) &&
  lists_masks (nested_masks T) (steps r) &&
  all_refuted (map (fun g => g ++ one_thread k) (goals r) ++ nesting_goals k (nested_masks T)) why.

Record is_stuck (P : polling) (margin : nat) (X : execution) (has_started : thread -> Prop) : Prop := {
  all_stand_still : forall t, has_started t -> stands_still P margin X t;
  acting_have_started : forall t, trace X t <> [] -> has_started t;
  blocked_by_spinning : forall t, has_started t -> blocked X t -> exists u, block u = block t /\ spins P margin X u
}.

Theorem gets_stuck k T why margin C : terminates k T why = true -> divergence_free k -> fair k C ->
  ~ ~ exists n, is_stuck (polled T) margin (so_far C n) (resident C).
Proof.
  intros [[[All%Nat.leb_le Each]%andb_prop Masks]%andb_prop [Invariants Nested]%all_refuted_sound%Forall_app]%andb_prop
    Converges Fair Never.
  assert (Holds : forall t, launched (behaviour_launch C) t ->
    Forall (refuted (context_of (behaviour_launch C) t)) (goals (description_for k T))).
  { destruct (always_executes _ _ Fair 0) as [Executes <-]. intros t Launched. apply (one_thread_goals k); auto.
    apply Executes. }
  apply (comes_to_standstill k C _ _ _ Fair All Each Holds margin). intros [n Still]. apply Never. exists n.
  destruct (always_executes _ _ Fair n) as [Executes Launch]. destruct (Converges _ Executes) as [[Own _] Apart].
  assert (Arrivals : forall e s g i, arrival (so_far C n) e s g i -> launched (launch_of (so_far C n)) (thread_of e) /\
    exists what offer lane, In (Arrived s g what offer lane) (trace (so_far C n) (thread_of e))).
  { intros e s g i [(? & ? & ? & Action) _]. split; [eapply action_launched; eassumption | eauto using nth_error_In]. }
  split; [assumption | intros t; apply Fair |]. intros t [_ Started] Blocked.
  apply (someone_is_running k _ (nested_masks T) Executes Apart); auto.
  - intros e s g i (Launched & what & offer & lane & Found)%Arrivals.
    destruct (threads_run _ _ Executes (thread_of e)) as [now Runs].
    apply (Own _ [] now s g what offer lane); rewrite ?app_nil_r; auto.
  - intros e s mask what i (Launched & own & offer & lane & Found)%Arrivals.
    destruct (threads_run _ _ Executes (thread_of e)) as [now Runs]. rewrite Launch in *.
    rewrite (runs_collective _ _ _ _ _ _ _ _ _ _ Runs Found) in Found.
    destruct (arrival_described _ _ _ _ _ _ _ _ _ _ _ _ Runs (Holds _ Launched) Found) as
      (d & v & ? & m & ? & ? & Step & Doing & _ & Mask).
    apply (proj1 (forallb_forall _ _) Masks) in Step. unfold mask_in in Step. rewrite Doing in Step.
    destruct (term_of _ m) as [term|]; [| discriminate].
    apply existsb_exists in Step as (listed & ? & <-%expr_eqb_eq). eauto.
  - intros u Launched Block. apply Still. split; congruence.
Qed.

Lemma nobody_spins P margin X t : polls P = [] -> ~ spins P margin X t.
Proof.
  intros Empty (i & (past & a & rest & _ & _ & Fails) & _). unfold fails, condition_at in Fails.
  rewrite Empty in Fails. now destruct (site_in a), (is_reading a).
Qed.

(** At a standstill in which nobody spins, every thread has returned. *)
Lemma hang_free_unless_spinning (considered : execution -> Prop) promise k T why margin : terminates k T why = true ->
  divergence_free k ->
  (forall C n t, fair k C -> follows_residency promise C -> considered (so_far C n) ->
     is_stuck (polled T) margin (so_far C n) (resident C) -> ~ spins (polled T) margin (so_far C n) t) ->
  hang_free_among considered promise k.
Proof.
  intros Ends Converges Nobody C Fair Follows Considered t Resident Hangs.
  apply (gets_stuck k T why margin C Ends Converges Fair). intros [n Stuck].
  destruct (all_stand_still _ _ _ _ Stuck t Resident) as [Gone | [Blocked | Spins]]; [exact (Hangs n Gone) | |].
  1: destruct (blocked_by_spinning _ _ _ _ Stuck t Resident Blocked) as (u & _ & Spins).
  all: revert Spins; now apply Nobody.
Qed.

Definition certifies_ending (k : kernel) (p : plan) (why_together : list refutation) (T : termination) (why :
  list refutation) : bool :=
  match polls (polled T) with [] => all_refuted (convergence_goals k p) why_together && terminates k T why | _ =>
    false end.

Theorem certified_hang_free k p why_together T why : certifies_ending k p why_together T why = true ->
  hang_free AnyOrder k.
Proof.
  unfold certifies_ending. destruct (polls _) eqn:Empty; [| discriminate].
  intros [Converges%all_refuted_sound%convergence_goals_sound Ends]%andb_prop.
  apply (hang_free_unless_spinning _ _ k T why 0 Ends Converges). intros. now apply nobody_spins.
Qed.
