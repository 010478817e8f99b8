(** Launches, and which of them a kernel's assumptions allow. *)

From Coq Require Import ZArith List.
From Cuq Require Export Kernel.Syntax.
Local Open Scope Z_scope.

Record extent := Extent { along_x : Z; along_y : Z; along_z : Z }.

Record launch := Launch {
  grid_dim : extent;
  block_dim : extent;
  arguments : list Z;
  memory : place -> Z -> Z (* the byte at each offset *)
}.

Definition volume (d : extent) : Z := along_x d * along_y d * along_z d.

Definition along (d : extent) (a : axis) : Z :=
  match a with AxisX => along_x d | AxisY => along_y d | AxisZ => along_z d end.

(** Blocks and threads are numbered with x varying fastest. *)
Definition coordinate (d : extent) (linear : Z) (a : axis) : Z :=
  match a with
  | AxisX => linear mod along_x d
  | AxisY => (linear / along_x d) mod along_y d
  | AxisZ => linear / (along_x d * along_y d)
  end.

Definition launched (L : launch) (t : thread) : Prop :=
  gpu t = 0 /\ 0 <= block t < volume (grid_dim L) /\ 0 <= rank t < volume (block_dim L).

Definition context_of (L : launch) (t : thread) : context :=
  Context (fun index => nth index (arguments L) 0)
    (fun g => match g with
              | ThreadIdx => coordinate (block_dim L) (rank t)
              | BlockIdx => coordinate (grid_dim L) (block t)
              | BlockDim => along (block_dim L)
              | GridDim => along (grid_dim L)
              end).

Definition starts (L : launch) (cell : initially) : Prop :=
  let actual := memory L (InGlobal (cell_buffer cell)) in
  match cell_offset cell with
  | Some offset => forall i, 0 <= i < cell_width cell -> actual (offset + i) = byte (cell_value cell) i
  | None => forall offset, actual offset = byte (cell_value cell) (offset mod cell_width cell)
  end.

Record admits (k : kernel) (L : launch) : Prop := {
  sizes_positive : forall a, 0 < along (grid_dim L) a /\ 0 < along (block_dim L) a;
  block_fits : volume (block_dim L) <= 1024 /\ along_z (block_dim L) <= 64;
  few_threads : volume (grid_dim L) * volume (block_dim L) < 2 ^ 31;
  requirements_met : Forall (holds (context_of L (Thread 0 0 0)) (fun _ => 0)) (requires k);
  memory_as_stated : Forall (starts L) (starts_with k)
}.
