(** Safety of asynchronous code (PTX ISA, "Asynchronous Operations", "Proxies" and "Causality Order").

    An asynchronous access stands in its thread's trace where it is issued, and has its value from there.
    It may really happen at any time until it is [finished], so only what follows that is ordered after it.
    Without a race, no thread can tell the difference. *)

From Coq Require Import ZArith Bool List Relations.
From Cuq Require Export Kernel.Gates Kernel.Safety.
Import ListNotations.
Local Open Scope Z_scope.

Record asynchrony := Asynchrony {
  queues : list (site * queue);  (* the accesses that are asynchronous *)
  cluster_size : Z;              (* blocks whose numbers follow each other *)
  (* Shared memory that peers reach is a global buffer, which has this many bytes for each block. *)
  distributed : list (Z * Z);
  unready : list Z               (* global buffers that the previous grid may still be writing *)
}.

Definition queue_eqb (a b : queue) : bool :=
  match a, b with
  | Copies, Copies | BulkLoads, BulkLoads | BulkStores, BulkStores | Matrix, Matrix | Tensor, Tensor => true
  | _, _ => false
  end.

Definition is_commit (q : queue) (op : operation) : bool := match op with Commit its => queue_eqb q its | _ => false end.
Definition is_landing (op : operation) : bool := match op with Signal _ _ (Some BulkLoads) _ => true | _ => false end.
Definition in_async_proxy (q : option queue) : bool := match q with None | Some Copies => false | Some _ => true end.

Section Setting.
  Variable A : asynchrony.

  Definition queue_at (s : site) : option queue := option_map snd (find (fun entry => Pos.eqb (fst entry) s) (queues A)).
  Definition share_of (id : Z) : option Z := option_map snd (find (fun entry => fst entry =? id) (distributed A)).

  Definition is_shared (b : buffer) : bool :=
    match b with Shared _ => true | Global id => if share_of id then true else false | Local _ => false end.

  Definition fences (b : buffer) (op : operation) : bool :=
    match op with ProxyFence shared global => if is_shared b then shared else global | _ => false end.

  Section Execution.
    Variables (X : execution) (history : list event).
    Local Notation G := (graph_of X).
    Local Notation passes := (passes (cluster_size A) X history).

    Definition queue_of (e : event) : option queue :=
      match action_at X e with Some (Accessed s _ _ _ _ _ _ _) => queue_at s | _ => None end.

    (** * Order *)

    Definition strength_at (e : event) : strength :=
      match action_at X e with
      | Some (Operated _ (Signal _ q _ _ | Await _ q _ | ClusterArrive q) _) => q
      | Some (Operated _ ClusterWait _) => Strong Acquire Gpu
      | Some (Fenced _ o among) => Strong o among
      | _ => Weak
      end.

    (** No gate is in reach of another cluster, so the scope of a cluster is written [Gpu]. *)
    Definition orders_with (kind : order -> bool) (e other : event) : Prop :=
      exists o among, strength_at e = Strong o among /\ kind o = true /\ in_scope among (thread_of e) (thread_of other).

    (** From a signal, or a fence before it, to a wait for it, or a fence after that. *)
    Definition publishes (first last : event) : Prop :=
      exists signal w, passes signal w /\ ~ deferred X signal /\
        (first = signal \/ is_fence G first /\ po G first signal) /\ (last = w \/ is_fence G last /\ po G w last) /\
        orders_with releasing first last /\ orders_with acquiring last first.

    (** Causality; or, if not [causal], the order in time, to which relaxed signals contribute too. *)
    Definition leads (causal : bool) : relation event :=
      clos_trans event (fun e f => ~ deferred X e /\ base_cause G e f \/ if causal then publishes e f else passes e f).

    Definition leads_or_is (causal : bool) (e f : event) : Prop := e = f \/ leads causal e f.

    Record executes_asynchronously (k : kernel) : Prop := {
      base_executes : executes X k;
      waits_over : waits_are_over (cluster_size A) X history;
      history_in_order : forall e f later past,
        history = later ++ f :: past -> gate_at X e <> None -> leads false e f -> In e past;
      reads_keep_up : forall r w, fr G r w -> ~ leads true w r
    }.

    (** * Completion *)

    (** A warp runs [wgmma] as one: any of its lanes may wait for the share that one lane issued. *)
    Definition drains (e d : event) : Prop :=
      exists q pending reads_only, queue_of e = Some q /\ operation_at X d = Some (Drain q pending reads_only) /\
        (reads_only = true -> ~ writes G e) /\ ordinal X (is_commit q) e < ordinal X (is_commit q) d - pending /\
        match q with
        | Matrix => block (thread_of e) = block (thread_of d) /\ warp_of (thread_of e) = warp_of (thread_of d)
        | _ => thread_of e = thread_of d
        end.

    (** A bulk load's signal stands for that one copy, and other deferred signals for their whole queue. *)
    Definition stands_for (signal e : event) : Prop :=
      exists g q after leaving, operation_at X signal = Some (Signal g q (Some after) leaving) /\
        (e = signal \/ queue_of e = Some after /\ po G e signal /\
                       (after = BulkLoads -> ordinal X is_landing e = ordinal X is_landing signal)).

    (** At [c], [e] is known to be over. *)
    Definition finished (e c : event) : Prop :=
      queue_of e = None /\ ~ deferred X e /\ (c = e \/ observation G e c) \/
      drains e c \/
      exists signal, stands_for signal e /\ passes signal c /\ orders_with acquiring c c.

    Definition over_before (causal : bool) (e f : event) : Prop := exists c, finished e c /\ leads_or_is causal c f.

    (** * Races *)

    Definition buffer_at (e : event) : option buffer :=
      match action_at X e with Some (Accessed _ _ _ b _ _ _ _) => Some b | _ => None end.

    Definition crosses_proxies (e f : event) : bool := negb (in_async_proxy (queue_of e)) && in_async_proxy (queue_of f).

    (** From the generic proxy to the async one, the way leads through a fence in the block of either end. *)
    Definition ordered (e f : event) : Prop :=
      if crosses_proxies e f then
        exists p op b, operation_at X p = Some op /\ buffer_at f = Some b /\ fences b op = true /\
          over_before true e p /\ leads true p f /\
          (block (thread_of p) = block (thread_of e) \/ block (thread_of p) = block (thread_of f))
      else over_before true e f.

    Definition atomic_together (e f : event) : Prop :=
      strong G e /\ strong G f /\ morally_strong G e f /\ queue_of e = queue_of f.

    Definition asynchronous_race (e f : event) : Prop :=
      e <> f /\ overlap G e f /\ (writes G e \/ writes G f) /\ ~ atomic_together e f /\ ~ ordered e f /\ ~ ordered f e.

    (** * Lifetimes *)

    (** [e] needs the shared memory of that block, and its own thread's life does not keep that there. *)
    Definition relies_on (e : event) (host : Z) : Prop :=
      let is_peer := host <> block (thread_of e) in
      match action_at X e with
      | Some (Accessed _ _ _ (Shared _) _ _ _ _) => host = block (thread_of e) /\ in_async_proxy (queue_of e) = true
      | Some (Accessed _ _ _ (Global id) offset _ _ _) =>
          exists share, share_of id = Some share /\ host = offset / share /\ (is_peer \/ in_async_proxy (queue_of e) = true)
      | _ => exists g, gate_at X e = Some g /\ host = owner g /\ is_peer
      end.

    Definition has_started (host : Z) (e : event) : Prop := exists c, block (thread_of c) = host /\ leads_or_is false c e.

    Definition outlasts (host : Z) (e : event) : Prop :=
      (forall u, launched (launch_of X) u -> block u = host -> In Returned (trace X u)) ->
      exists r, action_at X r = Some Returned /\ block (thread_of r) = host /\ over_before false e r.

    (** [fence.mbarrier_init] lets any later signal publish the [Open]s of its thread. *)
    Definition opened_before (g : gate) (e : event) : Prop :=
      exists o id, operation_at X o = Some (Open id) /\ gate_at X o = Some g /\
        (leads_or_is true o e \/ exists f, operation_at X f = Some OpenFence /\ po G o f /\ leads false f e).

    Record in_good_order : Prop := {
      no_race : forall e f, ~ asynchronous_race e f;
      no_misuse : well_used (cluster_size A) X history;
      gates_opened : forall e g, gate_at X e = Some g -> gate_of g <> Named -> opened_before g e;
      hosts_alive : forall e host, relies_on e host ->
        in_one_cluster (cluster_size A) host (block (thread_of e)) /\ has_started host e /\ outlasts host e;
      previous_grid_awaited : forall e id, buffer_at e = Some (Global id) -> In id (unready A) ->
        exists w, operation_at X w = Some AwaitPrevious /\ leads true w e
    }.
  End Execution.

  Definition asynchronously_safe (k : kernel) : Prop :=
    forall X history, executes_asynchronously X history k -> in_good_order X history.
End Setting.
