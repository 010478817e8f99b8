(** The checker of witnesses against memory safety. The last action of the replay is the fault. *)

From Coq Require Import ZArith Bool List.
From Cuq Require Export Kernel.Bounds Witness.Check.
Local Open Scope Z_scope.

Section Launch.
  Variables (T : layout) (L : launch).

  Definition is_buffer (a b : buffer) : bool :=
    match a, b with Global i, Global j | Shared i, Shared j | Local i, Local j => i =? j | _, _ => false end.

  Definition is_inside (m : allocation) (offset width : Z) : bool :=
    (0 <=? offset) && (offset + width <=? value_at_launch L (bytes m)).

  Definition is_aligned (m : allocation) (offset alignment : Z) : bool :=
    (boundary m mod alignment =? 0) && (offset mod alignment =? 0) ||
    match base m with Some start => (value_at_launch L start + offset) mod alignment =? 0 | None => false end.

  Definition is_fault (a : action) : bool :=
    match a with
    | Accessed s _ _ b offset width _ _ =>
        let breaks m entry := Pos.eqb (fst entry) s && negb (is_aligned m offset (snd entry)) in
        existsb (fun m => is_buffer (allocated m) b &&
                          (negb (is_inside m offset width) || existsb (breaks m) (alignments T))) (allocations T)
    | Failed _ => true
    | _ => false
    end.

  Lemma aligned_is m offset alignment : aligned L m offset alignment -> is_aligned m offset alignment = true.
  Proof.
    unfold is_aligned. intros [[-> ->] | (start & -> & ->)]; [reflexivity | apply orb_true_r].
  Qed.

  Lemma is_fault_sound a : is_fault a = true -> ~ harmless T L a.
  Proof.
    destruct a as [s k q b offset width read written | | | | | |]; try easy.
    intros (m & Listed & [Same Broken]%andb_prop)%existsb_exists Harmless.
    destruct (Harmless m Listed) as [[Low%Z.leb_le High%Z.leb_le] Aligned].
    { destruct (allocated m), b; try discriminate; now apply Z.eqb_eq in Same as ->. }
    unfold is_inside in Broken. rewrite Low, High in Broken.
    apply existsb_exists in Broken as ([at_site alignment] & Needed & [Site%Pos.eqb_eq Off]%andb_prop).
    cbn [fst snd] in Site, Off. subst at_site. now rewrite (aligned_is _ _ _ (Aligned _ Needed)) in Off.
  Qed.
End Launch.

(** The search stops short of the fault, so the checksum leaves it out. *)
Definition check_bounds (T : layout) (k : kernel) (w : witness) : judgement :=
  check_with (fun log => checksum (tl log)) (fun _ x _ => is_fault T (launch_for k (launched_as w)) (act x)) k w.

Theorem fault_confirmed T k w : check_bounds T k w = Confirmed -> ~ memory_safe T k.
Proof.
  intros (log & x & y & ok & executing & in_x & _ & fault%is_fault_sound)%check_with_sound safe.
  exact (fault (safe _ executing _ _ (action_listed _ _ ok x in_x))).
Qed.
