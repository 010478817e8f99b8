(** Executions of a kernel: a trace for each thread, meetings that complete, and their PTX graph. *)

From Coq Require Import ZArith Bool List Relations.
From Cuq Require Export Kernel.Semantics Kernel.Launch Ptx.Model.
Import ListNotations.
Local Open Scope Z_scope.

Record execution := Execution {
  launch_of : launch;
  trace : thread -> list action;
  source_of : event -> Z -> option event;
  co_of : relation event;
  sc_of : relation event;
  dep_of : relation event (* left open, which only adds executions *)
}.

Definition collective_eq_dec (a b : collective) : {a = b} + {a <> b}.
Proof. decide equality. apply Pos.eq_dec. Defined.

Definition group_eq_dec (a b : group) : {a = b} + {a <> b}.
Proof. decide equality; [apply collective_eq_dec | apply Z.eq_dec]. Defined.

Definition arrives_in (g : group) (a : action) : bool :=
  match a with Arrived _ h _ _ _ => if group_eq_dec g h then true else false | _ => false end.

(** How often a trace has arrived at a meeting of this group. *)
Definition arrivals (g : group) (actions : list action) : nat := length (filter (arrives_in g) actions).

Definition warp_of (t : thread) : Z := rank t / 32.
Definition lane_of (t : thread) : Z := rank t mod 32.

(** At a meeting of group [g], thread [t] waits for [u]. *)
Definition names (g : group) (t u : thread) : Prop :=
  block t = block u /\
  match g with
  | WholeBlock => True
  | Lanes mask _ => warp_of t = warp_of u /\ Z.testbit mask (lane_of u) = true
  end.

Definition orders_memory (g : group) : Prop :=
  match g with WholeBlock => True | Lanes _ c => c = CSync end.

(** What a thread may receive, given its own offer and the (lane, offer) of each thread that came. *)
Definition yields (c : collective) (own lane : Z) (offers : list (Z * Z)) (v : Z) : Prop :=
  let all := map snd offers in
  let lanes (test : Z -> bool) :=
    fold_right (fun o bits => if test (snd o) then Z.setbit bits (fst o) else bits) 0 offers in
  match c with
  | CSync | CAligned _ => v = 0
  | CShuffle => forall offer, In (lane, offer) offers -> v = offer
  | CBallot => v = lanes truth
  | CMatch => v = lanes (Z.eqb own)
  | CSum => v = fold_right Z.add 0 all
  | CMin => v = fold_right Z.min own all
  | CMax => v = fold_right Z.max own all
  | CAnd => v = fold_right Z.land own all
  | COr => v = fold_right Z.lor 0 all
  | CXor => v = fold_right Z.lxor 0 all
  end.

(** The offset and the value, if the action reads one of these elements. *)
Definition element_read (A : arrangement) (a : action) : option (Z * Z) :=
  match a with
  | Accessed _ Read _ (Global id) offset width v _ =>
      if (id =? arranged_buffer A) && (width =? element_width A) && (offset mod element_stride A =? first_element A)
      then Some (offset, if element_signed A then wrap (8 * width) true v else v) else None
  | _ => None
  end.

Definition related (how : arranged) (x y : Z * Z) : Prop :=
  match how with
  | IsDistinct => 0 <= snd x -> snd x = snd y -> fst x = fst y
  | IsSorted => fst x <= fst y -> snd x <= snd y
  end.

Section Execution.
  Variable X : execution.

  Definition action_at (e : event) : option action := nth_error (trace X (thread_of e)) (index_of e).

  (** * Meetings *)

  (** [e] is its thread's arrival number [n], from 0, in group [g]. *)
  Definition arrival (e : event) (s : site) (g : group) (n : nat) : Prop :=
    (exists c offer lane, action_at e = Some (Arrived s g c offer lane)) /\
    n = arrivals g (firstn (index_of e) (trace X (thread_of e))).

  Definition offer_at (e : event) : Z :=
    match action_at e with Some (Arrived _ _ _ offer _) => offer | _ => 0 end.

  (** [f] is an arrival that [e] waits for. Lanes may meet at different sites; a block may not. *)
  Definition joins (g : group) (f e : event) : Prop :=
    names g (thread_of e) (thread_of f) /\
    exists s s' n, arrival e s g n /\ arrival f s' g n /\ (g = WholeBlock -> s = s').

  (** [e] waits for a thread that has not come. *)
  Definition misses (e : event) (u : thread) : Prop :=
    exists s g n, arrival e s g n /\ launched (launch_of X) u /\ names g (thread_of e) u /\
      forall f, thread_of f = u -> ~ joins g f e.

  (** A thread leaves a meeting only when every thread that it waits for has come or returned. *)
  Definition meetings_complete : Prop :=
    forall e s g c own lane v,
      action_at e = Some (Arrived s g c own lane) ->
      action_at (Event (thread_of e) (S (index_of e))) = Some (Left v) ->
      (forall u, launched (launch_of X) u -> names g (thread_of e) u ->
         (exists f, thread_of f = u /\ joins g f e) \/ In Returned (trace X u)) /\
      exists came, NoDup came /\ (forall f, In f came <-> joins g f e) /\
        yields c own lane (map (fun f => (lane_of (thread_of f), offer_at f)) came) v.

  (** * The mapping to PTX events *)

  Definition place_for (t : thread) (b : buffer) : place :=
    match b with
    | Global id => InGlobal id
    | Shared id => InShared id (block t)
    | Local id => InLocal id (block t) (rank t)
    end.

  Definition label_for (t : thread) (a : action) : label :=
    match a with
    | Accessed _ k q b offset width read written => Memory k q (Footprint (place_for t b) offset width) read written
    | Fenced _ o among => Fencing o among
    | _ => Other
    end.

  Definition graph_of : graph :=
    Graph (fun e => option_map (label_for (thread_of e)) (action_at e))
      (memory (launch_of X)) (source_of X) (co_of X) (sc_of X)
      (fun f e => exists g, orders_memory g /\ joins g f e /\ joins g e f)
      (dep_of X).

  (** * Executions of a kernel *)

  Definition reads_element (A : arrangement) (x : Z * Z) : Prop :=
    exists t a, In a (trace X t) /\ element_read A a = Some x.

  (** Nothing is assumed of elements that are not read, so the buffer needs no length. *)
  Definition keeps_to (A : arrangement) : Prop :=
    forall x y, reads_element A x -> reads_element A y -> related (arranged_as A) x y.

  Record executes (k : kernel) : Prop := {
    launch_admitted : admits k (launch_of X);
    only_launched : forall t, trace X t <> [] -> launched (launch_of X) t;
    threads_run : forall t, exists now, runs (context_of (launch_of X) t) (start (body k)) (trace X t) now;
    meetings_completed : meetings_complete;
    ptx_allows : consistent graph_of;
    elements_as_stated : Forall keeps_to (arrangements k)
  }.
End Execution.
