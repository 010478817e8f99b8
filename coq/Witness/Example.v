(** A launch as finite data, and the test that a kernel's assumptions allow it. *)

From Coq Require Import ZArith Bool Lia List.
From Cuq Require Import Kernel.Launch Common.Table Witness.Bytes.
Import ListNotations.
Local Open Scope Z_scope.

(** [cells] are laid down in order over zeroes, and what the kernel assumes of memory over them. *)
Record example := Example { grid_size : extent; block_size : extent; values_given : list Z;
  cells : list initially }.

(** One global buffer: the cell that fills it, if any, and single bytes over that. *)
Definition contents : Type := option initially * table (option Z).

Definition write_cell (buffers : table contents) (cell : initially) : table contents :=
  let (fill, bytes) := lookup buffers [cell_buffer cell] in
  bind buffers [cell_buffer cell]
    match cell_offset cell with
    | None => (Some cell, constant None)
    | Some offset =>
        let put bytes i := bind bytes [offset + i] (Some (byte_of (cell_value cell) i)) in
        (fill, fold_left put (range 0 (cell_width cell)) bytes)
    end.

Definition filling (fill : option initially) (offset : Z) : Z :=
  match fill with Some cell => byte_of (cell_value cell) (offset mod cell_width cell) | None => 0 end.

Definition fills (id : Z) (cell : initially) : bool :=
  match cell_offset cell with None => cell_buffer cell =? id | Some _ => false end.

(** An assumption about a whole buffer comes first, so that it plainly holds at every offset. *)
Definition byte_at (k : kernel) (buffers : table contents) (p : place) (offset : Z) : Z :=
  match p with
  | InGlobal id =>
      match find (fills id) (starts_with k) with
      | Some cell => filling (Some cell) offset
      | None =>
          let (fill, bytes) := lookup buffers [id] in
          match lookup bytes [offset] with Some b => byte_of b 0 | None => filling fill offset end
      end
  | _ => 0
  end.

Definition launch_for (k : kernel) (x : example) : launch :=
  let buffers := fold_left write_cell (cells x ++ starts_with k) (constant (None, constant None)) in
  Launch (grid_size x) (block_size x) (values_given x) (byte_at k buffers).

Lemma launch_holds_bytes k x p offset : 0 <= memory (launch_for k x) p offset < 256.
Proof.
  cbn. unfold byte_at. destruct p; try lia. destruct (find _ _); [apply byte_of_range |].
  destruct (lookup _ _) as [fill bytes], (lookup bytes _), fill; try apply byte_of_range. cbn. lia.
Qed.

Definition starts_as (k : kernel) (L : launch) (cell : initially) : bool :=
  match cell_offset cell with
  | Some offset =>
      forallb (fun i => memory L (InGlobal (cell_buffer cell)) (offset + i) =? byte (cell_value cell) i)
        (range 0 (cell_width cell))
  | None =>
      match find (fills (cell_buffer cell)) (starts_with k) with
      | Some first =>
          (0 <? cell_width first) && (cell_value first =? cell_value cell) &&
          ((cell_width first =? cell_width cell) || (cell_value cell =? 0))
      | None => false
      end
  end.

Lemma starts_as_sound k x cell : starts_as k (launch_for k x) cell = true -> starts (launch_for k x) cell.
Proof.
  unfold starts_as, starts. destruct (cell_offset cell) as [offset |].
  - rewrite forallb_forall. intros all i within. now apply Z.eqb_eq, all, in_range.
  - cbn [memory launch_for byte_at]. destruct (find _ _) as [first |]; [| easy].
    rewrite !andb_true_iff, orb_true_iff, !Z.eqb_eq, Z.ltb_lt. intros [[wide same] width] offset.
    cbn [filling]. rewrite byte_of_spec, same by now apply Z.mod_pos_bound.
    now destruct width as [-> | ->].
Qed.

Definition admitted (k : kernel) (L : launch) : bool :=
  forallb (fun a => (0 <? along (grid_dim L) a) && (0 <? along (block_dim L) a)) [AxisX; AxisY; AxisZ] &&
  (volume (block_dim L) <=? 1024) && (along_z (block_dim L) <=? 64) &&
  (volume (grid_dim L) * volume (block_dim L) <? 2 ^ 31) &&
  forallb (fun e => truth (eval (context_of L (Thread 0 0 0)) (fun _ => 0) e)) (requires k) &&
  forallb (starts_as k L) (starts_with k).

Lemma admitted_sound k x : admitted k (launch_for k x) = true -> admits k (launch_for k x).
Proof.
  unfold admitted. rewrite !andb_true_iff, !forallb_forall, !Z.leb_le, Z.ltb_lt.
  intros [[[[[positive_sizes threads] depth] total] required] started]. split; auto.
  - intros a. rewrite <- !Z.ltb_lt, <- andb_true_iff. apply positive_sizes. destruct a; cbn; auto.
  - apply Forall_forall. intros e listed. now apply Z.eqb_neq, negb_true_iff, required.
  - apply Forall_forall. auto using starts_as_sound.
Qed.

(** A theorem about all admitted launches is not empty. *)
Theorem some_launch_admitted k x : admitted k (launch_for k x) = true -> exists L, admits k L.
Proof. eauto using admitted_sound. Qed.
