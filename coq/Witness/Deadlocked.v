(** The checker of deadlocks at gates. The schedule stops short of the waits that never end. *)

From Coq Require Import ZArith Bool Lia List.
From Cuq Require Export Witness.Blocking Witness.Reach Kernel.Deadlock Kernel.Gates.
Import ListNotations.
Local Open Scope Z_scope.

Register Inline andb.
Register Inline orb.

Section Tests.
  Variables (size : Z) (L : launch) (final : world) (S : survey) (gates : table gate_state).
  Local Notation log := (logged final).

  Definition is_held_up (t : thread) (op : operation) (values : list Z) : bool :=
    match op with
    | Await kind _ by_parity =>
        let g := Gate kind (block t + nth 0 values 0) (nth 1 values 0) in
        let s := lookup gates (gate_key g) in
        may_wait kind s &&
        if by_parity then phase s mod 2 =? nth 2 values 0
        else any (fun y : entry => same_thread (who y) t && arrives_at g y && (round (found S y) =? round s))
          (operations S)
    | ClusterWait =>
        let X := execution_of L log in
        negb (is_gathered size L log S (block t / size) (ordinal X is_cluster_wait (Event t (length (trace X t)))))
    | _ => false
    end.

  Definition is_waiting (t : thread) : bool :=
    match settle (context_of L t) 26 (current (progress_of final t)) with
    | About (Operated _ op values) _ => is_held_up t op values
    | _ => false
    end.

  Definition is_deadlocked (t : thread) : bool :=
    is_launched L t && is_waiting t &&
    forallb (fun u => Replay.has_returned final u || is_blocked L final u || is_waiting u)
      (threads_of L (block t / size * size) size).
End Tests.

Definition check_deadlock (A : asynchrony) (t : thread) (k : kernel) (w : witness) : judgement :=
  let L := launch_for k (launched_as w) in
  if negb (admitted k L) then LaunchNotAdmitted else
  match replay (body k) L (horizons_of w) (schedule w) with
  | inr stuck => Stuck (Zpos stuck)
  | inl final =>
      let log := logged final in
      let S := survey_of log in
      if negb (checksum log =? expected_sum w) then OtherValues else
      if negb (staleness_allowed log && forallb is_fresh log && waits_end (cluster_size A) L log S) then
        Inconsistent else
      if negb (arranged_in k log) then LaunchNotAdmitted else
      if is_deadlocked (cluster_size A) L final S (fst (states log)) t then Confirmed else NoViolation
  end.

Section Soundness.
  Variables (A : asynchrony) (k : kernel) (L : launch) (final : world).
  Hypothesis so_far : sound (body k) L final.
  Hypothesis size_positive : 0 < cluster_size A.
  Local Notation log := (logged final).
  Local Notation X := (execution_of L log).
  Local Notation S := (survey_of log).
  Let log_valid := log_is_valid _ _ _ so_far.

  Lemma is_waiting_sound t : is_waiting (cluster_size A) L final S (fst (states log)) t = true ->
    waits_at_gate A k X (history_of log) t.
  Proof.
    unfold is_waiting. pose proof (settle_sound _ _ _ 26 _ (really_runs _ _ _ _ _ (threads_up_to_date _ _ _ so_far t)))
      as ran.
    destruct (settle _ 26 _) as [[| | | | | | s op values] ready | |]; try discriminate.
    destruct ran as (ran & next & stepped).
    intros held. exists s, op, values, next. split; [exact (runs_more _ _ _ _ _ _ _ ran stepped) |].
    destruct op as [| | | kind q by_parity | | | | | | |]; try discriminate; cbn [is_held_up holds_up] in *.
    - rewrite (final_state L log log_valid) in held by easy. apply andb_prop in held as [usable held].
      split; [now destruct kind |]. destruct by_parity; [now apply Z.eqb_eq |].
      apply any_iff in held as (y & [listed _]%filter_In &
        [[own%same_thread_iff arriving]%andb_prop same%Z.eqb_eq]%andb_prop).
      rewrite <- (entry_at_listed L log log_valid y listed) in arriving, same.
      apply (arrives_at_iff L log log_valid) in arriving.
      exists (event_of y). eexists. split; [easy |]. split; [easy |]. split; [| exact same].
      apply (finds_iff L log log_valid). split; [apply arriving | easy].
    - now rewrite negb_true_iff, <- not_true_iff_false, is_gathered_iff in held.
  Qed.

  Lemma is_deadlocked_sound t : is_deadlocked (cluster_size A) L final S (fst (states log)) t = true ->
    deadlocked A k X (history_of log) t.
  Proof.
    intros [[running%is_launched_sound waiting%is_waiting_sound]%andb_prop all]%andb_prop. do 2 (split; [easy |]).
    split; [exact (gated_in_history L log log_valid) |]. intros u launched_too near. rewrite forallb_forall in all.
    specialize (all u (proj2 (in_cluster_threads L _ t u size_positive) (conj launched_too near))).
    rewrite !orb_true_iff in all. destruct all as [[returned | stuck] | ?%is_waiting_sound];
      [left | right; left | auto].
    - cbn [trace execution_of]. rewrite <- (history_is_trace _ _ _ _ _ (threads_up_to_date _ _ _ so_far u)), <- in_rev.
      unfold Replay.has_returned in returned. destruct (Replay.history _) as [| []]; try discriminate. now left.
    - eapply is_blocked_sound; eassumption.
  Qed.
End Soundness.

Theorem deadlock_confirmed A t k w : check_deadlock A t k w = Confirmed -> ~ deadlock_free A k.
Proof.
  unfold check_deadlock. set (L := launch_for k _). destruct (admitted k L) eqn:admissible; [| discriminate].
  pose proof (replay_sound (body k) L (horizons_of w) (launch_holds_bytes _ _) (schedule w)) as replayed.
  destruct (replay _ _ _ _) as [final |]; [| discriminate]. cbn [negb]. destruct (_ =? _); [| discriminate].
  destruct (_ && _) eqn:lawful; [| discriminate]. destruct (arranged_in _ _) eqn:arranged; [| discriminate].
  destruct (is_deadlocked _ _ _ _ _ _) eqn:stuck; [| discriminate].
  apply andb_prop in lawful as [[lawful fresh]%andb_prop ended].
  intros _ free. apply (is_deadlocked_sound A k L final replayed (size_positive _ _ _ ended)) in stuck. revert stuck.
  apply free.
  apply log_executes_asynchronously; try easy; [apply replayed |].
  exact (world_executes k L final (admitted_sound _ _ admissible) replayed lawful arranged).
Qed.
