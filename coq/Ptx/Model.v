(** The axiomatic PTX memory model: Lustig, Sahasrabuddhe and Giroux, "A Formal Analysis of the
    NVIDIA PTX Memory Consistency Model" (ASPLOS 2019), as revised in the PTX ISA from version 7.5.
    Reads take their value byte by byte, so that accesses of different widths have a meaning. *)

From Coq Require Import ZArith Relations.
From Cuq Require Export Ptx.Event.
Local Open Scope Z_scope.

Record graph := Graph {
  label_of : event -> option label;        (* [None] for an event that did not happen *)
  initial : place -> Z -> Z;               (* the byte at each offset before any write *)
  source : event -> Z -> option event;     (* the write that gave a read the byte at an offset *)
  co : relation event;                     (* coherence order, which is partial *)
  sc : relation event;                     (* the order of [fence.sc] operations *)
  barrier : relation event;                (* an arrival, and one that waits for it *)
  dep : relation event                     (* address, data and control dependencies *)
}.

Definition irreflexive (r : relation event) : Prop := forall e, ~ r e e.
Definition acyclic (r : relation event) : Prop := irreflexive (clos_trans event r).

Section Model.
  Variable G : graph.

  (** * Kinds of event *)

  Definition happens (e : event) : Prop := label_of G e <> None.

  Definition footprint_of (e : event) : option footprint :=
    match label_of G e with Some (Memory _ _ f _ _) => Some f | _ => None end.

  Definition kind_of (e : event) : option kind :=
    match label_of G e with Some (Memory k _ _ _ _) => Some k | _ => None end.

  Definition strength_of (e : event) : strength :=
    match label_of G e with
    | Some (Memory _ s _ _ _) => s
    | Some (Fencing o s) => Strong o s
    | _ => Weak
    end.

  Definition reads (e : event) : Prop := match kind_of e with Some Write | None => False | _ => True end.
  Definition writes (e : event) : Prop := match kind_of e with Some Read | None => False | _ => True end.
  Definition is_fence (e : event) : Prop := exists o s, label_of G e = Some (Fencing o s).
  Definition is_sc_fence (e : event) : Prop := exists s, label_of G e = Some (Fencing Sc s).
  Definition strong (e : event) : Prop := strength_of e <> Weak.
  Definition acquires (e : event) : Prop := exists o s, strength_of e = Strong o s /\ acquiring o = true.
  Definition releases (e : event) : Prop := exists o s, strength_of e = Strong o s /\ releasing o = true.

  Definition covers (e : event) (p : place) (offset : Z) : Prop :=
    exists f, footprint_of e = Some f /\ place_of f = p /\ offset_of f <= offset < offset_of f + width_of f.

  Definition overlap (e f : event) : Prop := exists p offset, covers e p offset /\ covers f p offset.

  (** * Relations *)

  Definition po (e f : event) : Prop :=
    happens e /\ happens f /\ thread_of e = thread_of f /\ (index_of e < index_of f)%nat.

  Definition rf (w r : event) : Prop := exists p offset, covers r p offset /\ reads r /\ source G r offset = Some w.

  (** [r] read a byte that [w] overwrites. *)
  Definition fr (r w : event) : Prop :=
    r <> w /\ reads r /\ writes w /\
    exists p offset, covers r p offset /\ covers w p offset /\
      match source G r offset with Some v => co G v w | None => True end.

  Definition sees (e f : event) : Prop :=
    exists o s, strength_of e = Strong o s /\ in_scope s (thread_of e) (thread_of f).

  Definition morally_strong (e f : event) : Prop :=
    e <> f /\
    (thread_of e = thread_of f \/ (sees e f /\ sees f e)) /\
    (forall a b, footprint_of e = Some a -> footprint_of f = Some b -> a = b).

  (** A chain of several steps passes through atomic operations. *)
  Definition observation : relation event :=
    clos_trans event (fun w r => rf w r /\ morally_strong w r).

  (** From the pattern's first operation to its write. *)
  Definition release_pattern (first w : event) : Prop :=
    releases first /\ writes w /\ strong w /\
    (first = w \/ (po first w /\ (is_fence first \/ (writes first /\ footprint_of first = footprint_of w)))).

  (** From the pattern's read to its last operation. *)
  Definition acquire_pattern (r last : event) : Prop :=
    acquires last /\ reads r /\ strong r /\ kind_of r <> Some Red /\ kind_of last <> Some Red /\
    (r = last \/ (po r last /\ (is_fence last \/ (reads last /\ footprint_of last = footprint_of r)))).

  Definition hands_over (first last : event) : Prop :=
    morally_strong first last /\
    exists w r, release_pattern first w /\ observation w r /\ acquire_pattern r last.

  Definition synchronises (e f : event) : Prop := hands_over e f \/ sc G e f \/ barrier G e f.

  Definition base_cause : relation event := clos_trans event (fun e f => po e f \/ synchronises e f).

  (** Not transitive. It matters only between accesses that overlap. *)
  Definition cause (e f : event) : Prop := base_cause e f \/ exists r, observation e r /\ base_cause r f.

  (** * Graphs that make sense *)

  Definition byte_read (r : event) (offset : Z) : Z :=
    match label_of G r with Some (Memory _ _ f v _) => byte v (offset - offset_of f) | _ => 0 end.

  Definition byte_written (w : event) (offset : Z) : Z :=
    match label_of G w with Some (Memory _ _ f _ v) => byte v (offset - offset_of f) | _ => 0 end.

  Record well_formed : Prop := {
    reads_have_sources : forall r p offset, reads r -> covers r p offset ->
      match source G r offset with
      | Some w => w <> r /\ writes w /\ covers w p offset /\ byte_read r offset = byte_written w offset
      | None => byte_read r offset = initial G p offset
      end;
    co_writes : forall v w, co G v w -> writes v /\ writes w;
    co_transitive : transitive event (co G);
    co_irreflexive : irreflexive (co G);
    co_total : forall v w, writes v -> writes w -> morally_strong v w -> co G v w \/ co G w v;
    sc_fences : forall e f, sc G e f -> is_sc_fence e /\ is_sc_fence f /\ morally_strong e f;
    sc_total : forall e f, is_sc_fence e -> is_sc_fence f -> morally_strong e f -> sc G e f \/ sc G f e;
    dep_in_po : forall e f, dep G e f -> po e f
  }.

  (** * The axioms

      Sequential consistency per location follows from coherence and causality. *)

  Record consistent : Prop := {
    consistent_well_formed : well_formed;
    (* An atomic operation writes after it reads, hence after the write that it observes. *)
    coherence : forall v w, writes v -> writes w -> overlap v w -> cause v w \/ observation v w -> co G v w;
    fence_sc : forall e f, sc G e f -> ~ base_cause f e;
    single_copy : forall w r, rf w r -> morally_strong w r -> ~ fr r w;
    atomicity : forall a w, writes a -> fr a w -> morally_strong a w -> ~ co G w a;
    no_thin_air : acyclic (fun e f => rf e f \/ dep G e f);
    (* Others observe an atomic operation's write, which says nothing of when it read. *)
    causality : forall r w, (rf w r -> ~ base_cause r w) /\ (fr r w -> ~ cause w r)
  }.

  (** * Data races *)

  Definition race (e f : event) : Prop :=
    thread_of e <> thread_of f /\ overlap e f /\ (writes e \/ writes f) /\
    ~ morally_strong e f /\ ~ cause e f /\ ~ cause f e.
End Model.
