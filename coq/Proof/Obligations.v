(** A certificate, and the goals that make it a proof. Mirrored by [cuq_lsp/prove/phases/obligations.py].

    For two threads of a block, the meetings that involve both are their phase boundaries. At each boundary a thread
    saves the site and some values in ghosts, its slots. By induction, two threads that have passed
    equally many boundaries have equal slots and go to the same boundary next. Accesses with a boundary between
    them are ordered, so only those made with equal slots must be apart. *)

From Coq Require Import ZArith Bool List FMapPositive.
From Cuq Require Export Common.Scope Proof.Masks Proof.Refutation Proof.Regions.
Import ListNotations.
Local Open Scope positive_scope.
Local Open Scope Z_scope.

(** Shared memory that only the thread of rank [writer] writes, before it makes the block's arrival
    number [turn], counted from 0. All threads make that one at [gate], and load only afterwards. *)
Record broadcast := Broadcast { cell : Z; writer : Z; gate : site; turn : nat }.

(** Why two loads of one address give one value. *)
Inductive uniformity := NeverWritten | Announced (how : broadcast).

Record uniform_load := UniformLoad { loads_from : buffer; loads_bytes : Z; reason : uniformity }.

(** One way to describe the threads. *)
Record view := View {
  (** With each, what goes into slots 2, 3 and so on. Slot 1 gets the site. *)
  boundaries : list (site * list expr);
  slots : list positive;
  (** Accesses after which a thread may return while others go on to a boundary. *)
  exposed : list site;
  uniform_loads : list (site * uniform_load);
  followed : list key;
  hints : list loop_hint;
  relies_on : list arrangement
}.

(** Which view serves which two threads of a block: [apart] those that differ in [class]. *)
Inductive plan := Always (V : view) | Split (class : expr) (apart : view) (together : plan).

(** Accesses that all fit one [shape], in which [Var 1] is the offset, [Var x~0] is variable [x] of their
    descriptions, and [Var i~1] is a member's digit [i]. [placings] has [true] if the shape keeps apart threads of one
    block, and [false] if it does those of two. *)
Record family := Family { members : list (site * list expr); shape : list expr; widest : Z; placings : list bool }.

Record certificate := Certificate {
  across_blocks : view;
  thread_regions : regions;
  block_regions : regions;
  families : list family;
  ordering : plan;
  converging : plan
}.

(** * Ghosts *)

Definition phase_number : positive := 1.
(** Not 0 if the thread has made an access since its last boundary that is not [exposed]. *)
Definition unsettled : positive := 2.
Definition slot (index : positive) : positive := index~1.
(** Twice the offset, plus 1, and the value of the last load at a [uniform_loads] site. *)
Definition last_offset (s : site) : positive := s~0~0.
Definition last_value (s : site) : positive := s~0~1~0.
Definition block_arrivals : positive := 6.
Definition wrote_shared : positive := 14.
(** Not 0 once the thread has written the [watched] byte of this buffer, at a site that is not [exposed].
    That byte is an argument which no kernel has, so a proof about it holds of every byte. *)
Definition wrote_watched (code : positive) : positive := code~0~1~1~0.
Definition watched_index : nat := 255.
Definition watched : expr := Param watched_index.

Definition buffer_code (b : buffer) : positive :=
  let code id := match id with Z0 => 1 | Zpos p => p~0 | Zneg p => p~1 end%positive in
  match b with Shared id => (code id)~0~0 | Local id => (code id)~1~0 | Global id => (code id)~1 end.

Definition includes_watched (first : expr) (bytes : Z) : expr :=
  Binary OBoth (Binary OLe first watched) (Binary OLt watched (Binary OAdd first (Const bytes))).

Definition lookup {A} (s : site) (l : list (site * A)) : option A :=
  option_map snd (find (fun entry => Pos.eqb (fst entry) s) l).

Definition saved_at (V : view) (s : stmt) : option (list expr) :=
  match s with
  | Meet site _ _ _ _ _ => option_map (cons (Const (Zpos site))) (lookup site (boundaries V))
  | _ => None
  end.

Definition is_boundary (V : view) (s : stmt) : bool := if saved_at V s then true else false.

Definition is_exposed (V : view) (s : stmt) : bool :=
  match access_of s with Some (site, _, _) => existsb (Pos.eqb site) (exposed V) | None => true end.

Definition buffer_beq (a b : buffer) : bool :=
  match a, b with Global i, Global j | Shared i, Shared j | Local i, Local j => i =? j | _, _ => false end.

Definition is_read (k : kind) : bool := match k with Read => true | _ => false end.

Definition written_by (s : stmt) : option access :=
  match access_of s with Some (_, k, a) => if is_read k then None else Some a | None => None end.

Definition uniform_load_at (V : view) (at_site : site) (s : stmt) : option (register * expr) :=
  match s with
  | Load site x a =>
      if Pos.eqb site at_site then
        match lookup at_site (uniform_loads V) with
        | Some load => if buffer_beq (target a) (loads_from load) && (width a =? loads_bytes load)
          then Some (x, address a) else None
        | None => None
        end
      else None
  | _ => None
  end.

Definition beforehand : expr -> expr := rename (fun e => match e with Var x => Var x~0~1 | _ => e end).

Definition update_of (V : view) (s : stmt) (ghost : positive) : option expr :=
  match ghost with
  | xH => if is_boundary V s then Some (Binary OAdd (Var phase_number~1~0) (Const 1)) else None
  | xO xH => if is_boundary V s then Some (Const 0) else if is_exposed V s then None else Some (Const 1)
  | xI index => option_map (fun saved => nth (pred (Pos.to_nat index)) saved (Const 0)) (saved_at V s)
  | xO (xO site) =>
      option_map (fun load => Binary OAdd (Binary OMul (Const 2) (beforehand (snd load))) (Const 1))
        (uniform_load_at V site s)
  | xO (xI xH) => match s with Meet _ _ None _ _ _ =>
    Some (Binary OAdd (Var block_arrivals~1~0) (Const 1)) | _ => None end
  | xO (xI (xI (xO code))) =>
      match written_by s with
      | Some a =>
          if negb (is_exposed V s) && Pos.eqb (buffer_code (target a)) code
          then Some (Binary OEither (Var ghost~1~0) (includes_watched (beforehand (address a)) (width a))) else None
      | None => None
      end
  | xO (xI (xI _)) => match written_by s with Some (Access (Shared _) _ _ _) => Some (Const 1) | _ => None end
  | xO (xI (xO site)) => option_map (fun load => Var (fst load)~0~0) (uniform_load_at V site s)
  end.

Definition description_of (k : kernel) (V : view) : result :=
  describe (update_of V) (body k) (followed V) (hints V).

Definition ghost_term (g : positive) (now : terms) : option expr := PositiveMap.find g~1%positive now.

(** * Formulas that often settle themselves *)

Fixpoint constants_of (e : expr) : option (list Z) :=
  match e with
  | Const v => Some [v]
  | Select _ a b => match constants_of a, constants_of b with Some a, Some b => Some (a ++ b) | _, _ => None end
  | _ => None
  end.

(** [a] is a term of the first thread and [b] one of the second. *)
Definition equal (a b : expr) : expr :=
  match constants_of a, constants_of b with
  | Some [x], Some [y] => Const (Z.b2z (x =? y))
  | Some xs, Some ys =>
      if existsb (fun x => existsb (Z.eqb x) ys) xs then Binary OEq (of_second b) (of_first a) else Const 0
  | _, _ => Binary OEq (of_second b) (of_first a)
  end.

Definition if_known (unknown : Z) (relate : expr -> expr -> expr) (a b : option expr) : expr :=
  match a, b with Some a, Some b => relate a b | _, _ => Const unknown end.

Definition not_all (claims : list expr) : expr :=
  match filter (fun claim => negb (is_constant 1 claim)) claims with
  | [] => Const 0
  | open => if existsb (is_constant 0) open then Const 1 else negation (conjunction open)
  end.

Fixpoint multiple_of (n : Z) (e : expr) : bool :=
  match e with
  | Const v => v mod n =? 0
  | Binary OMul a b => multiple_of n a || multiple_of n b
  | Binary (OAdd | OSub) a b | Select _ a b => multiple_of n a && multiple_of n b
  | _ => n =? 1
  end.

Fixpoint pairs_of {A} (l : list A) : list (A * A) :=
  match l with [] => [] | a :: rest => map (pair a) l ++ pairs_of rest end.

Definition impossible : list goal := [[]].

(** [i] and [j] are the [last_offset] of two loads, and [x] and [y] their elements. *)
Definition as_arranged (A : arrangement) (i x j y : expr) : expr :=
  let is_other ghost :=
    Binary ONe (Binary OMod ghost (Const (2 * element_stride A))) (Const (2 * first_element A + 1)) in
  Binary OEither (is_other i) (Binary OEither (is_other j)
    match arranged_as A with
    | IsDistinct => Binary OEither (Binary OEq i j) (Binary OEither (Binary ONe x y) (Binary OLt x (Const 0)))
    | IsSorted =>
        Binary OBoth (Binary OEither (Binary OLt j i) (Binary OLe x y))
                     (Binary OEither (Binary OLt i j) (Binary OLe y x))
    end).

Definition arrangement_eq_dec (A B : arrangement) : {A = B} + {A <> B}.
Proof. decide equality; try apply Z.eq_dec; decide equality. Defined.

(** * Goals about two threads *)

Section View.
  Variable V : view.
  Variable ds : list description.
  (** What is known of the launch and of where the two threads are in it. *)
  Variable setting : list expr.

  Definition equal_slots (unknown : Z) (a b : terms) : list expr :=
    map (fun i => if_known unknown equal (ghost_term (slot i) a) (ghost_term (slot i) b)) (slots V).

  Definition equal_loads (a b : terms) : list expr :=
    map (fun '(site, _) =>
           let same unknown g := if_known unknown equal (ghost_term g a) (ghost_term g b) in
           let agrees := Binary OEither (negation (same 0 (last_offset site))) (same 1 (last_value site)) in
           match lookup site (uniform_loads V) with
           | Some (UniformLoad (Global _) _ _) => agrees
           | _ => Binary OEither (negation (conjunction (same_index BlockIdx))) agrees
           end)
      (uniform_loads V).

  (** For each site that may load one of these elements, the ghost of its last offset, and the element. *)
  Definition elements_loaded (A : arrangement) (now : terms) : list (expr * expr) :=
    flat_map (fun '(s, _) =>
        match lookup s (uniform_loads V), ghost_term (last_offset s) now, ghost_term (last_value s) now with
        | Some load, Some offset, Some v =>
            if buffer_beq (loads_from load) (Global (arranged_buffer A)) && (loads_bytes load =? element_width A) &&
               (0 <? element_stride A)
            then [(offset, if element_signed A then Wrap (8 * element_width A) true v else v)] else []
        | _, _, _ => []
        end)
      (uniform_loads V).

  Definition arranged_loads (a b : terms) : list expr :=
    flat_map (fun A =>
        map (fun '((i, x), (j, y)) => as_arranged A (of_first i) (of_first x) (of_second j) (of_second y))
          (list_prod (elements_loaded A a) (elements_loaded A b)))
      (relies_on V).

  Definition pair_goal (supposed : list expr) (a b : description) : list goal :=
    if existsb (is_constant 0) supposed then []
    else [supposed ++ equal_loads (earlier a) (earlier b) ++ arranged_loads (earlier a) (earlier b) ++
          map of_first (facts (later a)) ++ map of_second (facts (later b)) ++ setting].

  Definition in_one_phase (supposed : list expr) (a b : description) : list goal :=
    pair_goal (equal_slots 1 (earlier a) (earlier b) ++ supposed) a b.

  Definition boundary_steps : list description := filter (fun d => is_boundary V (statement d)) ds.

  Definition same_meeting (a b : description) : expr :=
    match statement a, statement b with
    | Meet s _ None _ _ _, Meet s' _ None _ _ _ => Const (Z.b2z (Pos.eqb s s'))
    | Meet s _ (Some m) what _ _, Meet s' _ (Some m') what' _ _ =>
        if Pos.eqb s s' && (if collective_eq_dec what what' then true else false)
        then if_known 0 equal (term_of (earlier a) m) (term_of (earlier b) m') else Const 0
    | _, _ => Const 0
    end.

  Definition agreement_goals : list goal :=
    flat_map (fun '(a, b) =>
                in_one_phase [not_all (same_meeting a b :: equal_slots 0 (known (later a)) (known (later b)))] a
                  b)
      (pairs_of boundary_steps).

  (** The boundaries are the meetings of the block, and the warp operations of a [counted] kind that name the
      other thread. These must name the thread itself too. *)
  Definition membership_goal (counted : collective -> bool) (d : description) : list goal :=
    let boundary := is_boundary V (statement d) in
    match statement d with
    | Meet _ _ None _ _ _ => if boundary then [] else impossible
    | Meet _ _ (Some mask) what _ _ =>
        if counted what then
          match term_of (earlier d) mask with
          | Some m =>
              let other := Binary OBoth (alike warp_term) (has_lane (of_first m) (of_second lane_term)) in
              let both := Binary OBoth other (has_lane (of_first m) (of_first lane_term)) in
              [(if boundary then negation both else other) :: map of_first (facts (later d)) ++ setting]
          | None => impossible
          end
        else if boundary then impossible else []
    | _ => []
    end.

  Definition phase_goals (counted : collective -> bool) : list goal :=
    flat_map (membership_goal counted) ds ++ agreement_goals.

  (** A thread that returns with [unsettled] accesses leaves nobody to go on to a boundary. *)
  Definition return_goals : list goal :=
    flat_map (fun a => match statement a with
                       | Return =>
                           let unsettled := match ghost_term unsettled (earlier a) with Some e =>
                             of_first e | None => Const 1 end in
                           flat_map (in_one_phase [unsettled] a) boundary_steps
                       | _ => []
                       end) ds.

  Section Accesses.
    Variable one_block : bool.
    (** Pairs of sites whose order some other argument shows. *)
    Variable deferred : site -> site -> bool.

    Definition share_memory (a b : buffer) : bool :=
      match a, b with Global i, Global j => i =? j | Shared i, Shared j => one_block && (i =? j) | _, _ =>
        false end.

    Definition reaches_other (a : access) : bool :=
      match qualifiers a with Weak => false | Strong _ s => scope_covers s (if one_block then Cta else Gpu) end.

    (** The two accesses overlap and are not morally strong. *)
    Definition overlapping (a b : access) (x y : expr) : list expr :=
      let same_width := width a =? width b in
      let atomic := same_width && reaches_other a && reaches_other b in
      if same_width && multiple_of (width a) x && multiple_of (width a) y
        then [if atomic then Const 0 else equal x y]
      else [Binary OLt (of_first x) (Binary OAdd (of_second y) (Const (width b)));
            Binary OLt (of_second y) (Binary OAdd (of_first x) (Const (width a)))] ++
           if atomic then [negation (equal x y)] else [].

    Definition clash (a b : description) : list expr :=
      match access_of (statement a), access_of (statement b) with
      | Some (s, k, p), Some (s', k', q) =>
          if share_memory (target p) (target q) && negb (is_read k && is_read k') then
            if deferred s s' || deferred s' s then [Const 0] else
            match term_of (earlier a) (address p), term_of (earlier b) (address q) with
            | Some x, Some y => overlapping p q x y
            | _, _ => []
            end
          else [Const 0]
      | _, _ => [Const 0]
      end.

    Definition accesses : list description :=
      filter (fun d => if access_of (statement d) then true else false) ds.

    Definition apart_goals (T : regions) : list goal :=
      flat_map (fun '(a, b) => if confined T (statement a) then [] else pair_goal (clash a b) a b)
        (pairs_of accesses).

    Definition fewer_boundaries (a b : description) : expr :=
      if_known 1 (fun x y => Binary OLt (of_first x) (of_second y))
        (ghost_term phase_number (earlier a)) (ghost_term phase_number (earlier b)).

    Definition access_goals : list goal :=
      flat_map (fun '(a, b) => in_one_phase (clash a b) a b) (pairs_of accesses) ++
      flat_map (fun a => if is_exposed V (statement a)
                         then flat_map (fun b => pair_goal (fewer_boundaries a b :: clash a b) a b) accesses else [])
        accesses.
  End Accesses.
End View.

(** * All goals *)

(** What must hold before [s] acts, for the load at [at_site] to be uniform. *)
Definition uniformity_demand (at_site : site) (load : uniform_load) (s : stmt) : option expr :=
  let write := match written_by s with Some a =>
    if buffer_beq (target a) (loads_from load) then Some a else None | None => None end in
  match reason load, loads_from load with
  | NeverWritten, Global _ => option_map (fun _ => Const 0) write
  | Announced how, Shared _ =>
      let arrivals := Var block_arrivals~1~1 in
      let turn := Const (Z.of_nat (turn how)) in
      let announcing := Binary OBoth (Binary OEq rank_term (Const (writer how))) (Binary OLe arrivals turn) in
      match write, s with
      | Some a, _ =>
          let first := beforehand (address a) in
          Some (Binary OEither announcing (Binary OEither (Binary OLe first (Const (cell how - width a)))
                                                          (Binary OLe (Const (cell how + loads_bytes load))
                                                            first)))
      | None, Load site _ a =>
          if Pos.eqb site at_site
          then Some (Binary OBoth (Binary OEq (beforehand (address a)) (Const (cell how)))
            (Binary OLt turn arrivals))
          else None
      | None, Meet site _ None _ _ _ =>
        if Pos.eqb site (gate how) then None else Some (Binary ONe arrivals turn)
      | None, Return => Some (negation (Binary OBoth (Var wrote_shared~1~1) announcing))
      | _, _ => None
      end
  | _, _ => Some (Const 0)
  end.

Definition uniformity_goals (V : view) (ds : list description) : list goal :=
  flat_map (fun '(site, load) =>
    flat_map (fun d => match uniformity_demand site load (statement d) with
                       | Some claim => [facts (learn
                         (option_map negation (two_states (earlier d) (earlier d) (Const 0) claim)) (later d))]
                       | None => []
                       end) ds) (uniform_loads V).

Definition reliance_goals (k : kernel) (V : view) : list goal :=
  flat_map (fun A => if in_dec arrangement_eq_dec A (arrangements k) then [] else impossible) (relies_on V).

Definition thread_goals (k : kernel) (V : view) (r : result) : list goal :=
  map (fun g => g ++ one_thread k) (goals r ++ uniformity_goals V (steps r) ++ reliance_goals k V).

Fixpoint cases_of (p : plan) : list (list expr * view) :=
  match p with
  | Always V => [([], V)]
  | Split class apart together =>
      let same := alike (without_variables class) in
      ([negation same], apart) :: map (fun '(conditions, V) => (same :: conditions, V)) (cases_of together)
  end.

Definition view_goals (k : kernel) (V : view) (placing : list expr) (more :
  list description -> list expr -> list goal) :=
  let r := description_of k V in thread_goals k V r ++ more (steps r) (placing ++ two_threads k).

Definition plan_goals (k : kernel) (p : plan) (more : view -> list description -> list expr -> list goal) :
  list goal :=
  flat_map (fun '(conditions, V) => view_goals k V (conditions ++ in_one_block) (more V)) (cases_of p).

Definition is_sync (what : collective) : bool := match what with CSync => true | _ => false end.

(** [deferred] is told first whether the two threads are in one block. *)
Definition race_goals (deferred : bool -> site -> site -> bool) (k : kernel) (C : certificate) : list goal :=
  view_goals k (across_blocks C) in_two_blocks (fun ds setting =>
    region_goals k thread_term (thread_regions C) ds ++ region_goals k block_term (block_regions C) ds ++
    apart_goals (across_blocks C) (unconfined (thread_regions C) ds) setting false (deferred false)
      (block_regions C)) ++
  plan_goals k (ordering C) (fun V ds setting =>
    phase_goals V ds setting is_sync ++ return_goals V ds setting ++
      access_goals V (unconfined (thread_regions C) ds) setting true (deferred true)).

Definition names_every_lane : expr -> bool := is_constant (Z.ones 32).

Definition own_lane_goal (k : kernel) (d : description) : list goal :=
  match statement d with
  | Meet _ _ (Some mask) _ _ _ =>
      match term_of (earlier d) mask with
      | Some m => if names_every_lane m then [] else [negation (has_lane m lane_term) :: facts
        (later d) ++ one_thread k]
      | None => impossible
      end
  | _ => []
  end.

Definition is_aligned (d : description) : bool :=
  match statement d with Meet _ _ (Some _) (CAligned _) _ _ => true | _ => false end.

Definition full_warp_goals (k : kernel) (ds : list description) : list goal :=
  let warp_end := Binary OAdd (Binary OMul (Const 32) warp_term) (Const 32) in
  map (fun d => Binary OLt (volume_term BlockDim) warp_end :: facts (later d) ++ one_thread k) (filter is_aligned ds).

(** Where there are matrix instructions, no lane returns while another of its warp goes on to a boundary. *)
Definition desertion_goals (V : view) (ds : list description) (setting : list expr) : list goal :=
  if existsb is_aligned ds then
    flat_map (fun a => match statement a with
                       | Return => flat_map (in_one_phase V setting [alike warp_term] a) (boundary_steps V ds)
                       | _ => []
                       end) ds
  else [].

Definition first_view (p : plan) : view := match p with Always V | Split _ V _ => V end.

Definition convergence_goals (k : kernel) (p : plan) : list goal :=
  plan_goals k p (fun V ds setting => phase_goals V ds setting (fun _ => true) ++ desertion_goals V ds setting) ++
  let ds := steps (description_of k (first_view p)) in flat_map (own_lane_goal k) ds ++ full_warp_goals k ds.

Definition divergence_goals (k : kernel) (C : certificate) : list goal := convergence_goals k (converging C).
