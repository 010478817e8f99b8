(** The events of the PTX memory model (PTX ISA, "Memory Consistency Model"), without proxies. *)

From Coq Require Import ZArith.
Local Open Scope Z_scope.

(** [block] counts within the GPU and [rank] within the block. *)
Record thread := Thread { gpu : Z; block : Z; rank : Z }.

Inductive scope := Cta | Gpu | Sys.

(** [Sc] is for fences. A volatile access is [Relaxed] at [Sys] scope. *)
Inductive order := Relaxed | Acquire | Release | AcqRel | Sc.

Inductive strength := Weak | Strong (o : order) (s : scope).

(** An atomic operation is one event that both reads and writes: [Atom] is PTX's [atom], and [Red]
    is [red], which returns nothing. A failed compare-and-swap writes back what it read. *)
Inductive kind := Read | Write | Atom | Red.

(** Different places never overlap. *)
Inductive place :=
| InGlobal (id : Z)
| InShared (id : Z) (owner_block : Z)
| InLocal (id : Z) (owner_block owner_rank : Z).

(** Offset and width are in bytes. *)
Record footprint := Footprint { place_of : place; offset_of : Z; width_of : Z }.

Inductive label :=
| Memory (k : kind) (s : strength) (at_ : footprint) (read written : Z)
| Fencing (o : order) (s : scope)
| Other. (* Barriers among them: the graph says which events meet. *)

(** The [index]-th thing that a thread does. *)
Record event := Event { thread_of : thread; index_of : nat }.

Definition acquiring (o : order) : bool :=
  match o with Acquire | AcqRel | Sc => true | _ => false end.

Definition releasing (o : order) : bool :=
  match o with Release | AcqRel | Sc => true | _ => false end.

Definition in_scope (s : scope) (t u : thread) : Prop :=
  match s with
  | Cta => gpu t = gpu u /\ block t = block u
  | Gpu => gpu t = gpu u
  | Sys => True
  end.

(** Values are little-endian. *)
Definition byte (value position : Z) : Z := (value / 256 ^ position) mod 256.
