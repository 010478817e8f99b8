(** The checker of witnesses in which a thread is about to join a warp operation whose mask leaves it out. *)

From Coq Require Import ZArith Bool List.
From Cuq Require Export Witness.Check.
From Cuq Require Import Witness.Consistency.
Import ListNotations.
Local Open Scope Z_scope.

Definition leaves_itself_out (L : launch) (t : thread) (now : state) : bool :=
  match settle (context_of L t) 26 now with
  | About (Arrived _ (Lanes mask _) _ _ _) _ => is_launched L t && negb (Z.testbit mask (lane_of t))
  | _ => false
  end.

(** The schedule stops short of that arrival. *)
Definition check_own_lane (t : thread) (k : kernel) (w : witness) : judgement :=
  let L := launch_for k (launched_as w) in
  if negb (admitted k L) then LaunchNotAdmitted else
  match replay (body k) L (horizons_of w) (schedule w) with
  | inr stuck => Stuck (Zpos stuck)
  | inl final =>
      if negb (checksum (logged final) =? expected_sum w) then OtherValues else
      if negb (staleness_allowed (logged final)) then Inconsistent else
      if negb (arranged_in k (logged final)) then LaunchNotAdmitted else
      if leaves_itself_out L t (current (progress_of final t)) then Confirmed else NoViolation
  end.

Theorem own_lane_confirmed t k w : check_own_lane t k w = Confirmed -> ~ divergence_free k.
Proof.
  unfold check_own_lane, leaves_itself_out. set (L := launch_for k _).
  destruct (admitted k L) eqn:allowed; [| discriminate].
  pose proof (replay_sound (body k) L (horizons_of w) (launch_holds_bytes _ _) (schedule w)) as replayed.
  destruct (replay _ _ _ _) as [final |]; [| discriminate]. cbn [negb]. destruct (_ =? _); [| discriminate].
  destruct (staleness_allowed _) eqn:lawful; [| discriminate]. cbn [negb].
  destruct (arranged_in _ _) eqn:arranged; [| discriminate]. cbn [negb].
  pose proof (settle_sound _ _ _ 26 _ (really_runs _ _ _ _ _ (threads_up_to_date _ _ _ replayed t))) as ran.
  destruct (settle _ 26 _) as [[| | s [| mask what] c offer lane | | | |] ready | |]; try discriminate.
  destruct (is_launched L t) eqn:running; [| discriminate]. destruct (Z.testbit _ _) eqn:named; [discriminate|].
  intros _ safe. destruct ran as (ran & next & stepped).
  destruct (safe _ (world_executes k L final (admitted_sound _ _ allowed) replayed lawful arranged)) as [[own _] _].
  destruct (own t [Arrived s (Lanes mask what) c offer lane] next s (Lanes mask what) c offer lane) as (_ & _ & ?);
    [now apply is_launched_sound | reflexivity | exact (runs_more _ _ _ _ _ _ _ ran stepped) | apply in_elt
      | congruence].
Qed.
