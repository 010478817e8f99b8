(** A route goes back from an event, hop by hop, to events that must have come before it. Each hop fills a
    slot. Mirrored by [routes.py] and [hops.py] in [cuq_lsp/prove/asynchronous].

    Slots 0 and 1 hold the two events that an obligation is about. *)

From Coq Require Import ZArith Bool List Relations Lia.
From Cuq Require Export Async.Order Async.Constants.
Import ListNotations.
Local Open Scope positive_scope.
Local Open Scope Z_scope.

(** * Who signals a gate *)

(** In each phase in which it is [active], each thread of one block whose rank, less a shift, is among the [members]
    gives one signal of a stream. In [members] every variable is the rank. The other terms have the gate's owner, its
    offset and the phase. *)
Record part := Part {
  part_stream : positive; members : expr; active : expr; part_shift : expr; part_block : expr; part_count : expr;
  arrivals_each : Z; bytes_each : expr
}.

(** The gates of one kind at every [stride] offsets, from [lowest] up to [beyond]. Each expects [total] arrivals. *)
Record gate_family := GateFamily {
  family_kind : gate_kind; lowest : Z; beyond : Z; stride : Z; total : Z; parts : list part
}.

Definition for_rank (r : expr) : expr -> expr := rename (fun e => match e with Var _ => r | _ => Const 0 end).

Definition is_member (p : part) (r : Z) : bool :=
  truth (eval (Context (fun _ => 0) (fun _ _ => 0)) (fun _ => r) (members p)).

Definition ranks_of (p : part) : list Z := filter (is_member p) (map Z.of_nat (seq 0 1024)).

Definition membership (p : part) (r : expr) : expr := all [Const 0 <== r; r << Const 1024; for_rank r (members p)].

Definition at_gate (V : fields) : expr -> expr :=
  with_variables (fun x => match x with xH => owner_in V | xO _ => V offset | xI _ => V Phase end).

Definition within (F : gate_family) (V : fields) : expr :=
  both (both (Const (lowest F) <== V offset) (V offset << Const (beyond F)))
    (if stride F =? 1 then stated true else Binary OMod (V offset) (Const (stride F)) == Const (lowest F mod stride F)).

(** * Hops *)

(** Their terms have the fields of the slot that they leave, and of slots 0 and 1: see [placed]. *)
Inductive move :=
| Earlier (stream : positive) (number : expr)    (* in the same thread *)
| Meeting (warp : bool) (partner : expr)         (* a partner's arrival at the thread's last barrier *)
| Cluster (partner_block partner : expr)         (* from a wait at the cluster barrier *)
| Across (family part : nat) (partner : expr).   (* from a wait at a gate *)

(** Each way through a route ends where what is known has become contradictory. *)
Inductive route :=
| Refuted (why : refutation)
| Divided (test : expr) (yes no : route)
(** [found] has a route for each description that the new event may have. *)
| Hop (leaves fills : nat) (m : move) (otherwise : route) (found : list route).

(** Unless it [starts] there, a route has found that its event, a step of a stream, leads to the first or the
    second of the two. It may have passed a proxy fence, and have come from a later step of the same thread. *)
Record slot := Slot {
  slot_number : nat; its_shape : shape; starts : bool; its_stream : positive; to_first : bool; fenced : bool; precedes :
    shape
}.

Definition fields_of (S : slot) : fields := slot_fields (slot_number S).
Coercion fields_of : slot >-> Funclass.

Definition left_fields : fields := fun f => Var (encode f)~0.

Fixpoint slot_of (x : positive) : nat := match x with xI y => S (slot_of y) | _ => O end.

Definition of_slots_below (unused : nat) : expr -> expr :=
  with_variables (fun x => if Nat.ltb (slot_of x) unused then Var x else Const 0).

Definition placed (left : fields) : expr -> expr :=
  with_variables (fun x => match x with
                           | y~0 => visible left (decode y)
                           | y~0~1 => visible (slot_fields 0) (decode y)
                           | y~1~1 => visible (slot_fields 1) (decode y)
                           | _ => Const 0
                           end%positive).

(** A move from an event that [departs], under the [condition], finds the step of a thread with a count. *)
Record leg := Leg {
  leg_stream : positive; may_return : bool; by_waiting : bool; departs : shape -> bool;
  condition : expr; to_block : expr; to_rank : expr; to_count : expr
}.

Definition below (e : expr) (g : geometry) : expr := both (Const 0 <== e) (e << volume_term g).
Definition same_quotient (n : Z) (a b : expr) : expr := Binary ODiv a (Const n) == Binary ODiv b (Const n).

Definition is_returning (x : shape) : bool := match x with Returning => true | _ => false end.

Record obligation := Obligation {
  first_step : description;
  second_step : description;
  mutual : bool;                (* routes may start from the second event too *)
  causal : bool;
  spanned : option buffer;      (* which proxy fences count *)
  supposed : list expr;
  aim : slot -> expr            (* must hold of some slot *)
}.

Definition first : fields := slot_fields 0.
Definition second : fields := slot_fields 1.

Section Routes.
  Variables (A : asynchrony) (C : counting) (families : list gate_family) (k : kernel) (ds : list description).

  Definition leg_of (m : move) : leg :=
    let P := left_fields in
    match m with
    | Earlier g j => Leg g false false (fun _ => true) (both (Const 0 <== j) (j << P (Counted g))) (P BlockNumber)
      (P Rank) j
    | Meeting warp r =>
        let met := P (Counted (meetings_of warp)) in
        Leg (meetings_of warp) true false (fun _ => true)
          (all [Const 1 <== met; below r BlockDim; if warp then same_quotient 32 r (P Rank) else stated true])
          (P BlockNumber) r (Binary OSub met (Const 1))
    | Cluster b r =>
        Leg cluster_arrivals true true (does is_cluster_wait)
          (all [below b GridDim; below r BlockDim; same_quotient (cluster_size A) b (P BlockNumber)])
          b r (P (Counted cluster_waits))
    | Across i j r =>
        match nth_error families i, option_map (fun F => nth_error (parts F) j) (nth_error families i) with
        | Some F, Some (Some p) =>
            Leg (part_stream p) false true (fun x => does is_wait x && is_kind (family_kind F) x)
              (all [within F P; Const 0 <== P Phase; membership p r; at_gate P (active p)]) (at_gate P (part_block p))
              (Binary OAdd r (at_gate P (part_shift p)))
                (at_gate P (part_count p))
        | _, _ => Leg 1 false false (fun _ => false) (Const 0) (Const 0) (Const 0) (Const 0)
        end
    end.

  Variable O : obligation.

  Definition is_guard (x : shape) : bool := match spanned O with Some b => does (fences A b) x | None => false end.

  Definition may_leave (l : leg) (P : slot) : bool :=
    negb (if starts P then by_waiting l else does is_deferred (its_shape P) && causal O) && departs l (its_shape P).

  (** Whether the order goes on from the event found, of shape [x], to the one left. *)
  Definition carries (l : leg) (x left : shape) (one_block : bool) : bool :=
    selects C (leg_stream l) x &&
    if does is_deferred x then by_waiting l && orders acquiring left true
    else negb (by_waiting l && causal O) || orders releasing x one_block && orders acquiring left one_block.

  Definition options (l : leg) : list description :=
    filter (fun d => selects C (leg_stream l) (shape_described d) || may_return l &&
      is_returning (shape_described d)) ds.

  (** A narrow scope needs one block, and a proxy fence must be in that of either end. *)
  Definition proviso (l : leg) (P : slot) (x : shape) : expr :=
    let beside code := to_block l == Var code in
    both (if carries l x (its_shape P) true && negb (carries l x (its_shape P) false)
          then beside (encode BlockNumber)~0 else stated true)
         (if is_guard x then either (beside (encode BlockNumber)~0~1) (beside (encode BlockNumber)~1~1)
           else stated true).

  Definition hop_condition (l : leg) (P : slot) : expr :=
    both (condition l) (all (map (fun d => proviso l P (shape_described d)) (options l))).

  Definition new_slot (l : leg) (P : slot) (number : nat) (x : shape) : slot :=
    Slot number x false (leg_stream l) (to_first P) (fenced P || is_guard x)
      (if starts P || by_waiting l || may_return l then Passing else its_shape P).

  Definition hop_facts (l : leg) (P N : slot) (d : description) : list expr :=
    [N BlockNumber == placed P (to_block l); N Rank == placed P (to_rank l);
     Binary (if selects C (leg_stream l) (its_shape N) then OEq else OLe) (N (Counted (leg_stream l)))
       (placed P (to_count l))] ++
    block_facts N P ++ thread_facts N ++ facts_of C N d ++ constant_facts C N first ++ constant_facts C N second.

  Definition pairwise {T U} (test : T -> U -> bool) : list T -> list U -> bool :=
    fix each l l' := match l, l' with [], [] => true | a :: l, b :: l' => test a b && each l l' | _, _ => false end.

  (** Slots from [unused] on are empty. *)
  Fixpoint follows (r : route) (slots : list slot) (unused : nat) (known : list expr) : bool :=
    match r with
    | Refuted why => refutes_goal why known
    | Divided test yes no =>
        let claim := of_slots_below unused test in
        follows yes slots unused (claim :: known) && follows no slots unused (deny claim :: known)
    | Hop leaves fills m otherwise found =>
        match find (fun P => Nat.eqb (slot_number P) leaves) slots with
        | Some P =>
            let l := leg_of m in let goes := placed P (hop_condition l P) in
            Nat.leb unused fills && may_leave l P && follows otherwise slots unused (deny goes :: known) &&
            pairwise (fun rest d =>
                let N := new_slot l P fills (shape_described d) in let more := hop_facts l P N d ++ goes :: known in
                if carries l (its_shape N) (its_shape P) true
                then follows rest (N :: slots) (S fills) (deny (aim O N) :: more)
                  else follows rest slots (S fills) more)
              found (options l)
        | None => false
        end
    end.

  Definition origins : list slot :=
    Slot 0 (shape_described (first_step O)) true 1 true false Passing ::
    if mutual O then [Slot 1 (shape_described (second_step O)) true 1 false false Passing] else [].

  Definition opening_facts : list expr :=
    block_facts first second ++ thread_facts first ++ thread_facts second ++ one_thread k ++
    facts_of C first (first_step O) ++ facts_of C second (second_step O) ++ constant_facts C first second.

  Definition meets (r : route) : bool := follows r origins 2 (supposed O ++ opening_facts).
End Routes.
