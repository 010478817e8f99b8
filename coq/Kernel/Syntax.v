(** The kernel language: what a kernel's MIR is lowered to. *)

From Coq Require Import ZArith.
From Cuq Require Export Kernel.Expression Kernel.Operations.

(** Identifies a statement. Threads of a block must meet at one and the same site. *)
Definition site := positive.

(** There is one copy of a global buffer, one of a shared buffer for each block, and one of a local
    buffer for each thread. *)
Inductive buffer := Global (id : Z) | Shared (id : Z) | Local (id : Z).

Record access := Access { target : buffer; address : expr; width : Z; qualifiers : strength }.

(** What each thread receives from the values offered at a meeting. [CAligned] stands for a matrix
    instruction, which meets only with itself. *)
Inductive collective :=
  CSync | CShuffle | CBallot | CMatch | CSum | CMin | CMax | CAnd | COr | CXor | CAligned (instruction : site).

Inductive stmt :=
| Skip
| Seq (first second : stmt)
| Assign (x : register) (e : expr)
| Havoc (x : register) (bits : Z)                     (* any value below [2 ^ bits] *)
| Assume (e : expr)                                   (* otherwise the thread stops, as in a panic *)
| Load (s : site) (x : register) (a : access)
| Store (s : site) (a : access) (e : expr)
| Update (s : site) (x : register) (a : access) (e : expr) (reduction : bool) (* [e] sees the old value in [x] *)
| Fence (s : site) (o : order) (among : scope)
| Meet (s : site) (x : option register) (mask : option expr) (c : collective) (offer lane : expr)
                                                      (* of the block, or of those lanes of the warp *)
| If (e : expr) (yes no : stmt)
| Loop (body : stmt)                                  (* until an [Exit] or [Return] *)
| Block (name : positive) (body : stmt)
| Exit (name : positive)                              (* goes on after the innermost such [Block] *)
| Return
| Fail (s : site)                                     (* ends the thread at a fault *)
| Operate (s : site) (op : operation) (operands : list expr).

Definition Assert (s : site) (e : expr) : stmt := If e Skip (Fail s).

(** A global cell's value at launch; with no offset, that of every cell of this width. *)
Record initially := Initially { cell_buffer : Z; cell_offset : option Z; cell_width : Z; cell_value : Z }.

Inductive arranged := IsDistinct | IsSorted.

(** How the integers at [first_element], then every [element_stride] bytes, compare in a buffer that nobody writes. *)
Record arrangement := Arrangement { arranged_as : arranged; arranged_buffer : Z;
  element_width : Z; element_signed : bool; element_stride : Z; first_element : Z }.

(** [requires] gives the range of each argument, and what is assumed of arguments and sizes. *)
Record kernel :=
  Kernel { body : stmt; requires : list expr; starts_with : list initially; arrangements : list arrangement }.
