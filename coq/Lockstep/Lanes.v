(** Confirms a witness in which nothing orders the conflicting accesses of two lanes of one warp. *)

From Coq Require Import ZArith Bool List.
From Cuq Require Export Kernel.Lockstep Witness.Check.
From Cuq Require Import Witness.Consistency.
Local Open Scope Z_scope.

Definition listed (sites : list site) (x : entry) : bool :=
  match act x with Accessed s _ _ _ _ _ _ _ => any (Pos.eqb s) sites | _ => false end.

Definition unordered_lanes (sites : list site) (log : list entry) (x y : entry) : bool :=
  listed sites x && listed sites y && negb (same_thread (who x) (who y)) &&
  (block (who x) =? block (who y)) && (warp_of (who x) =? warp_of (who y)) &&
  overlapping x y && (is_write x || is_write y) && never_causes log x y && never_causes log y x.

Definition check_lanes (sites : list site) : kernel -> witness -> judgement := check (unordered_lanes sites).

Lemma listed_sound L log sites (x : entry) : valid L log -> In x log -> listed sites x = true ->
  made_at (execution_of L log) sites (event_of x).
Proof.
  intros ok in_x. unfold listed, made_at. rewrite (action_listed L log ok x in_x). destruct (act x); try easy.
  intros (site & in_sites & <-%Pos.eqb_eq)%any_iff. eauto 12.
Qed.

Theorem lanes_confirmed sites k w : check_lanes sites k w = Confirmed -> ~ lanes_ordered sites k.
Proof.
  intros (L & log & x & y & ok & executing & in_x & in_y & found)%check_sound ordered.
  unfold unordered_lanes in found. rewrite !andb_true_iff, orb_true_iff, negb_true_iff, !Z.eqb_eq in found.
  destruct found as [[[[[[[[at_x at_y] distinct] same_block] same_warp] shared] writing] forth] back].
  rewrite <- not_true_iff_false, same_thread_iff in distinct.
  rewrite (node_listed L log ok x in_x), (node_listed L log ok y in_y) in shared, writing.
  rewrite overlapping_iff in shared. rewrite !is_write_iff in writing.
  pose proof shared as (p & offset & ?%covers_acts & ?%covers_acts).
  destruct (ordered _ executing (event_of x) (event_of y)) as [caused | caused]; auto using listed_sound;
    revert caused; now apply never_causes_sound.
Qed.
