(** The operations that asynchronous code adds. To one thread they only take operands: [Gates] and
    [Asynchrony] give them their meaning. *)

From Coq Require Import ZArith.
From Cuq Require Export Ptx.Event.

(** An asynchronous access belongs to [cp.async], to a bulk copy that ends at an mbarrier or in a
    group, to [wgmma] or to [tcgen05]. All but the first go through the async proxy. *)
Inductive queue := Copies | BulkLoads | BulkStores | Matrix | Tensor.

(** A gate counts arrivals in phases. It is a named barrier, or an mbarrier in this shared buffer. *)
Inductive gate_kind := Named | InMemory (id : Z).

(** The operands of an operation on a gate are, in order: how many blocks after the thread's own the
    gate lies, its offset or number, an amount, and the bytes that a signal adds to those expected. *)
Inductive operation :=
| Open (id : Z)                   (* [mbarrier.init] for that amount of arrivals *)
| Close (id : Z)                  (* [mbarrier.inval] *)
(* That amount of arrivals; at a named barrier, one arrival out of that amount. With a queue it takes
   effect once the thread's accesses in that queue are done. If [leaving], later phases expect fewer. *)
| Signal (g : gate_kind) (q : strength) (after : option queue) (leaving : bool)
(* Waits for the phase of the thread's own latest arrival, or for one whose parity is the amount. *)
| Await (g : gate_kind) (q : strength) (by_parity : bool)
| ClusterArrive (q : strength)
| ClusterWait
| Commit (q : queue)
| Drain (q : queue) (pending : Z) (reads_only : bool)  (* [wait_group] *)
| ProxyFence (shared global : bool)
| OpenFence                       (* [fence.mbarrier_init] *)
| AwaitPrevious.                  (* [griddepcontrol.wait] *)
