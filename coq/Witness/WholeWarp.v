(** The checker of witnesses in which a matrix instruction lacks a lane that has returned, or was never launched. *)

From Coq Require Import ZArith Bool List.
From Cuq Require Export Witness.Check.
From Cuq Require Import Witness.Consistency.
Import ListNotations.
Local Open Scope Z_scope.

Definition lacks_lane (L : launch) (log : list entry) (x y : entry) : bool :=
  match act x with
  | Arrived _ (Lanes _ (CAligned _)) _ _ _ =>
      (volume (block_dim L) <? 32 * warp_of (who x) + 32) || is_return (act y) && waits_for_absent log x y
  | _ => false
  end.

Definition check_whole_warp (k : kernel) (w : witness) : judgement :=
  check (lacks_lane (launch_for k (launched_as w))) k w.

Theorem whole_warp_confirmed k w : check_whole_warp k w = Confirmed -> ~ divergence_free k.
Proof.
  intros (log & x & y & ok & executing & in_x & in_y & lacking)%check_with_sound safe.
  destruct (safe _ executing) as [[_ whole] _]. unfold lacks_lane in lacking.
  pose proof (action_listed _ log ok x in_x) as arriving.
  destruct (act x) as [| | s [| mask []] c offer lane | | | |]; try discriminate.
  edestruct (whole (event_of x)) as [full stays]; [split; [do 3 eexists; exact arriving | reflexivity]|].
  apply orb_prop in lacking as [short%Z.ltb_lt | [returned absent]%andb_prop]; [now apply Z.lt_nge in short|].
  apply (stays (who y)); [now apply waits_for_absent_sound|].
  pose proof (action_listed _ log ok y in_y) as returning. apply nth_error_In in returning. now destruct (act y).
Qed.
