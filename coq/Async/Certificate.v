(** A certificate for asynchronous code, and its obligations.
    Mirrored by [cuq_lsp/prove/asynchronous/obligations.py].

    Each signal and wait claims a phase, and each family of gates lists the signals that make up one. The claims
    are the real phases if no thread runs a phase ahead: whatever is about a phase must follow a wait for the one
    before. A wait then stands for the signals of its phase, and two accesses that overlap need a route. *)

From Coq Require Import ZArith Bool List.
From Cuq Require Export Async.Stamps Async.Routes.
Import ListNotations.
Local Open Scope Z_scope.

Record async_certificate := AsyncCertificate {
  counts : counting;
  stamped : stamping;
  gate_families : list gate_family;
  (** Plain accesses that barriers alone do not order. *)
  gated_pairs : list (site * site);
  (** For a step that needs a block's shared memory, the rank of a thread there that outlives it. *)
  keepers : list (site * expr);
  opens_fenced : bool;
  routes : list route (* one for each obligation *)
}.

(** * Rosters *)

Definition roster : list part -> list (part * Z) := flat_map (fun p => map (pair p) (ranks_of p)).
Definition sum_of (weight : part -> Z) : list (part * Z) -> Z := fold_right (fun x rest => weight (fst x) + rest) 0.

Definition well_made (F : gate_family) : bool :=
  forallb (fun p => 0 <=? arrivals_each p) (parts F) && (0 <? total F) && (total F <=? largest_count) &&
  match family_kind F with
  | Named => forallb (fun p => arrivals_each p =? 1) (parts F) && (0 <=? lowest F) && (beyond F <=? 16) &&
    (total F mod 32 =? 0)
  | InMemory _ => true
  end.

Definition if_active (p : part) (e : expr) : expr :=
  match active p with Const 1 => e | _ => Select (at_gate first (active p)) e (Const 0) end.

Definition sum_term (weight : part -> expr) : list part -> expr :=
  fold_right (fun p => Binary OAdd (Binary OMul (Const (Z.of_nat (length (ranks_of p)))) (if_active p (weight p))))
    (Const 0).

Definition bytes_term (p : part) : expr := at_gate first (bytes_each p).

(** The arrivals and the bytes that land are those expected, and a signal that is no arrival takes some off. *)
Definition balance (F : gate_family) : expr :=
  all [sum_term (fun p => Const (arrivals_each p)) (parts F) == Const (total F);
       sum_term bytes_term (parts F) == Const 0;
       all (map (fun p => either (stated (0 <? arrivals_each p)) (bytes_term p << Const 0)) (parts F))].

(** Half of all bytes are expected and half land, so no order of the signals takes their count out of range. *)
Definition in_range (F : gate_family) : expr :=
  sum_term (fun p => Binary OMax (bytes_term p) (Binary OSub (Const 0) (bytes_term p))) (parts F) <==
    Const (2 * largest_count).

Definition amount_given (F : gate_family) (p : part) : Z :=
  match family_kind F with Named => total F | _ => arrivals_each p end.

(** * Kinds of obligation *)

Definition is_opening (op : operation) : bool := match op with Open _ => true | _ => false end.
Definition is_open_fence (op : operation) : bool := match op with OpenFence => true | _ => false end.
Definition awaits_previous (op : operation) : bool := match op with AwaitPrevious => true | _ => false end.
Definition is_signal (op : operation) : bool := match op with Signal _ _ _ _ => true | _ => false end.
Definition only_reads (x : shape) : bool := match x with Accessing _ Read _ _ _ => true | _ => false end.

(** An event of which [aim] holds leads to the first one. *)
Definition preceded (d d' : description) (causal : bool) : list expr -> (slot -> expr) -> obligation :=
  Obligation d d' false causal None.

Definition never (d d' : description) (supposed : list expr) : obligation :=
  preceded d d' false supposed (fun _ => stated false).
Definition always (d : description) (claim : expr) : obligation := never d d [deny claim].

Definition on_same_gate (such : operation -> bool) (g : gate_kind) (S : slot) : expr :=
  both (stated (does such (its_shape S) && is_kind g (its_shape S))) (same_address S first).

Definition not_after (T : fields) (S : slot) : expr :=
  both (same_thread T S) (T (Counted (its_stream S)) <== S (Counted (its_stream S))).

Section Obligations.
  Variables (A : asynchrony) (D : async_certificate) (k : kernel).
  Local Notation C := (counts D).

  (** The event of [T], of shape [x], is over at that of [S]. *)
  Definition over_at (T : fields) (x : shape) (S : slot) : expr :=
    match queue_in A x with
    | Some q =>
        match its_shape S with
          | Operating _ (Drain drained pending reads_only) =>
              all [stated (queue_eqb q drained && (negb reads_only || only_reads x));
                   T (Counted (commits q)) << Binary OSub (S (Counted (commits q))) (Const pending);
                   if queue_eqb q Matrix then both (same BlockNumber T S) (same_quotient 32 (T Rank) (S Rank))
                     else same_thread T S]
          | Operating _ (Signal _ _ (Some after) _) =>
              all [stated (queue_eqb q after); not_after T S;
                   if queue_eqb q BulkLoads then same (Counted landings) T S else stated true]
          | _ => stated false
          end
    | None =>
        if does is_deferred x then all [stated (selects C (its_stream S) x); same_thread T S;
          same (Counted (its_stream S)) T S]
        else both (stated (negb (does is_deferred (its_shape S)))) (not_after T S)
    end.

  (** * Gates *)

  Definition gives (F : gate_family) (x : shape) (p : part) : expr :=
    all [stated (selects C (part_stream p) x); at_gate first (active p);
         first BlockNumber == at_gate first (part_block p);
         membership p (Binary OSub (first Rank) (at_gate first (part_shift p)));
         first (Counted (part_stream p)) == at_gate first (part_count p);
         first amount == Const (amount_given F p); first byte_count == bytes_term p].

  Definition fits_family (x : shape) (op : operation) (F : gate_family) : expr :=
    match op with
    | Open _ => first amount == Const (total F)
    | Signal _ _ _ leaving => all [stated (negb leaving); Const 0 <== first Phase; balance F;
      either (first byte_count == Const 0) (in_range F); any (map (gives F x) (parts F))]
    | Await _ _ true => first amount == Binary OMod (first Phase) (Const 2)
    | _ => stated true
    end.

  Definition belongs (x : shape) (F : gate_family) : expr := both (stated (is_kind (family_kind F) x)) (within F first).

  Definition gate_claim (x : shape) (op : operation) : expr :=
    all [any (map (belongs x) (gate_families D));
         match op with
         | Signal (InMemory _) _ _ _ => same_quotient (cluster_size A) (owner_in first) (first BlockNumber)
         | _ => first peer == Const 0
         end;
         all (map (fun F => implies (belongs x F) (fits_family x op F)) (gate_families D))].

  Definition after_previous_phase (d : description) (g : gate_kind) : obligation :=
    preceded d d false [Const 1 <== first Phase]
      (fun S => both (on_same_gate is_wait g S) (Binary OSub (first Phase) (Const 1) <== S Phase)).

  Definition after_own_arrival (d : description) (g : gate_kind) : obligation :=
    preceded d d false []
      (fun S => all [on_same_gate is_arrival_now g S; same Phase S first; same_thread S first;
                     Binary OAdd (S (Counted gate_arrivals)) (Const 1) == first (Counted gate_arrivals)]).

  Definition after_opening (d : description) (g : gate_kind) : obligation :=
    preceded d d (negb (opens_fenced D)) []
      (fun S => both (stated (negb (opens_fenced D) || does is_open_fence (precedes S))) (on_same_gate is_opening g S)).

  Definition in_turn (d : description) (op : operation) (g : gate_kind) : list obligation :=
    match op with
    | Signal _ _ _ _ | Await _ _ true => [after_previous_phase d g]
    | Await _ _ false => [after_own_arrival d g]
    | _ => []
    end.

  Definition once_open (d : description) (op : operation) (g : gate_kind) : list obligation :=
    match op, g with Open _, _ | _, Named => [] | _, _ => [after_opening d g] end.

  Definition two_at_one_gate (x y : shape) : list expr :=
    [same_address first second;
     implies (same_thread first second) (either (counts_before C first x second) (counts_before C second y first))].

  Definition with_another (d : description) (op : operation) (g : gate_kind) (d' : description) : list obligation :=
    let y := shape_described d' in let two := two_at_one_gate (shape_described d) y in
    if is_kind g y then
      match op with
      | Open _ => if does is_opening y then [never d d' two] else []
      | Close _ => [preceded d d' false two (over_at second y)]
      | Signal Named _ _ _ =>
          if does is_signal y then [never d d' (same_thread first second :: same Phase first second :: two)] else []
      | _ => []
      end
    else [].

  Definition gate_obligations (ds : list description) (d : description) : list obligation :=
    let x := shape_described d in
    match operation_in x, kind_in x with
    | Some op, Some g => always d (gate_claim x op) :: in_turn d op g ++ once_open d op g ++
      flat_map (with_another d op g) ds
    | Some op, None =>
        if is_cluster_arrival op || is_cluster_wait op then
          [always d (first (Counted cluster_arrivals) == Binary OAdd (first (Counted cluster_waits))
            (stated (is_cluster_wait op)))]
        else []
    | None, _ => []
    end.

  (** * Lifetimes *)

  (** The block whose shared memory the step uses, and when that is more than its own thread's life ensures. *)
  Definition host_of (V : fields) (x : shape) : option (expr * expr) :=
    let in_flight := in_async_proxy (queue_in A x) in
    let unless_own host := deny (host == V BlockNumber) in
    match x with
    | Accessing _ _ _ (Shared _) _ => if in_flight then Some (V BlockNumber, stated true) else None
    | Accessing _ _ _ (Global id) _ =>
        option_map (fun share => let host :=
          Binary ODiv (V offset) (Const share) in (host, either (unless_own host) (stated in_flight)))
          (share_of A id)
    | Operating _ (Signal (InMemory _) _ _ _) => if cluster_size A =? 1 then None
      else Some (owner_in V, unless_own (owner_in V))
    | _ => None
    end.

  Definition keeper_for (x : shape) : expr :=
    match site_in x with Some s => match lookup s (keepers D) with Some r => r | None => Const 0 end | None =>
      Const 0 end.

  Definition host_claim (x : shape) (host : expr) : expr :=
    all [same_quotient (cluster_size A) host (first BlockNumber); below host GridDim;
      below (about first (keeper_for x)) BlockDim].

  Definition outlived (d r : description) : list obligation :=
    let x := shape_described d in
    match host_of second x with
    | Some (host, relies) =>
        if is_returning (shape_described r)
        then [preceded r d false [relies; first BlockNumber == host; first Rank == about second (keeper_for x);
          implies (same_thread first second) (counts_before C second x first)] (over_at second x)]
        else []
    | None => []
    end.

  Definition lifetime_obligations (ds : list description) (d : description) : list obligation :=
    match host_of first (shape_described d) with
    | Some (host, relies) =>
        always d (implies relies (host_claim (shape_described d) host)) ::
        preceded d d false [relies; deny (host == first BlockNumber)] (fun S => S BlockNumber == host) :: flat_map
          (outlived d) ds
    | None => []
    end.

  Definition readiness_obligations (d : description) : list obligation :=
    match shape_described d with
    | Accessing _ _ _ (Global id) _ =>
        if existsb (Z.eqb id) (unready A)
          then [preceded d d true [] (fun S => stated (does awaits_previous (its_shape S)))] else []
    | _ => []
    end.

  (** * Races *)

  Definition is_gated (s s' : site) : bool :=
    (if queue_at A s then true else false) || existsb (fun p => Pos.eqb (fst p) s && Pos.eqb (snd p) s')
      (gated_pairs D).

  Definition crosses (x y : shape) : bool := negb (in_async_proxy (queue_in A x)) && in_async_proxy (queue_in A y).

  Definition program_orders (x y : shape) : bool := if queue_in A x then false else negb (crosses x y).

  (** [T] comes before [U] in one thread, and that does not order them. *)
  Definition runs_before (T U : fields) (d d' : description) : expr :=
    all [stated (negb (program_orders (shape_described d) (shape_described d')));
         stamped_before (stamped D) T U d d'; counts_before C T (shape_described d) U].

  Definition ordered_by (T : fields) (x y : shape) (S : slot) : expr :=
    both (stated (negb (crosses x y) || fenced S)) (over_at T x S).

  Definition atomic_alike (x y : shape) : bool :=
    match x, y, queue_in A x, queue_in A y with
    | Accessing _ _ (Strong _ s) _ n, Accessing _ _ (Strong _ s') _ n', Some q, Some q' =>
        scope_covers s Gpu && scope_covers s' Gpu && (n =? n') && queue_eqb q q'
    | _, _, _, _ => false
    end.

  Definition race_obligation (d d' : description) (b : buffer) (n n' : Z) : obligation :=
    let x := shape_described d in let y := shape_described d' in
    Obligation d d' true true (if crosses x y || crosses y x then Some b else None)
      [first offset << Binary OAdd (second offset) (Const n'); second offset << Binary OAdd (first offset) (Const n);
       match b with Shared _ => same BlockNumber first second | _ => stated true end;
       deny (both (stated (atomic_alike x y)) (same offset first second));
       implies (same_thread first second) (either (runs_before first second d d') (runs_before second first d' d))]
      (fun S => if to_first S then ordered_by second y x S else ordered_by first x y S).

  Definition race_obligations (pair : description * description) : list obligation :=
    match shape_described (fst pair), shape_described (snd pair) with
    | Accessing s kind _ b n, Accessing s' kind' _ b' n' =>
        if buffer_beq b b' && negb (is_read kind && is_read kind') && (is_gated s s' || is_gated s' s)
        then [race_obligation (fst pair) (snd pair) b n n'] else []
    | _, _ => []
    end.

  (** * All goals *)

  Definition obligations (ds : list description) : list obligation :=
    flat_map (fun d => gate_obligations ds d ++ lifetime_obligations ds d ++ readiness_obligations d) ds ++
    flat_map race_obligations (pairs_of ds).

  Definition describing_goals : list goal := counting_goals C k ++ stamping_goals C (stamped D) k.

  Definition all_met : bool :=
    let ds := steps (counted_steps C k) in
    pairwise (meets A C (gate_families D) k ds) (obligations ds) (routes D).
End Obligations.
