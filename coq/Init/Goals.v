(** A certificate for [initialised], and its goals about memory and shuffles.
    Mirrored by [cuq_lsp/prove/init/goals.py].

    A read has a writer: its own thread, or one that the certificate names and that wrote before the reader's
    last phase boundary. A shuffle has a source: a lane that the mask names and that has not returned. Where
    that is not always so, a claim says when it is, and [Shadow] shows that the other values are not used. *)

From Coq Require Import ZArith Bool List.
From Cuq Require Export Kernel.Init Proof.Obligations.
Import ListNotations.
Local Open Scope Z_scope.

(** Describes pairs of threads. For each [Return], in order, [staying] says of which threads it is no early one:
    their partner does not go on to a boundary. *)
Record pairing := Pairing { views : plan; staying : list expr }.

Record certificate := Certificate {
  alone : view;
  (** For a read of shared memory, the coordinates of a thread that writes the [watched] byte. *)
  writers : list (site * list expr);
  in_block : pairing;
  in_warp : pairing;
  (** When a site gets a supplied value, if not always. A [Var] is the offset read, or the rank shuffled from. *)
  claims : list (site * expr);
  (** The registers that may get one of the other values, and how to describe the kernel with their marks. *)
  suspects : list register;
  shadow_followed : list key;
  shadow_hints : list loop_hint
}.

Definition instance (claim value : expr) : expr :=
  rename (fun e => match e with
                   | Var _ => value
                   | Special ThreadIdx _ => Const 0
                   | Param i => if (i <? watched_index)%nat then e else Const 0
                   | _ => e
                   end) claim.

Definition claim_at (C : certificate) (s : site) (value : expr) : expr :=
  match lookup s (claims C) with Some claim => instance claim value | None => Const 1 end.

Definition rank_of_lane (lane : expr) : expr := Binary OAdd (Binary OMul (Const 32) warp_term) lane.

Definition is_return (d : description) : bool := match statement d with Return => true | _ => false end.

Fixpoint each_with {A} (conditions : list expr) (goals_for : expr -> A -> list goal) (l : list A) : list goal :=
  match l with
  | [] => []
  | a :: rest => goals_for (hd (Const 1) conditions) a ++ each_with (tl conditions) goals_for rest
  end.

(** [if_early] gives the goals for an early return of the second thread, and what is then known of it. *)
Definition leaving_goals (P : pairing) (V : view) ds setting (if_early : expr -> description -> list goal) :
  list goal :=
  each_with (staying P) (fun stays b =>
    flat_map (fun a => in_one_phase V setting [of_second stays] a b) (boundary_steps V ds) ++
    if is_constant 1 stays then [] else if_early (of_second (negation stays)) b) (filter is_return ds).

Definition phases_behind (op : binary_op) (a b : description) : expr :=
  if_known 1 (fun x y => Binary op (of_second y) (of_first x))
    (ghost_term phase_number (earlier a)) (ghost_term phase_number (earlier b)).

Section Goals.
  Variables (k : kernel) (C : certificate).

  (** * Reads *)

  Definition read_by (s : stmt) : option (site * access) :=
    match access_of s with
    | Some (_, Write, _) | Some (_, _, Access (Global _) _ _ _) | None => None
    | Some (at_site, _, a) => Some (at_site, a)
    end.

  Definition not_written (b : buffer) (d : description) : expr :=
    match ghost_term (wrote_watched (buffer_code b)) (earlier d) with Some e => negation e | None => Const 1 end.

  (** The thread reads the watched byte, which is claimed to be supplied and which it has not written itself. *)
  Definition needs_writer (s : site) (a : access) (d : description) : list expr :=
    not_written (target a) d ::
    match term_of (earlier d) (address a) with
    | Some first => [includes_watched first (width a); claim_at C s first]
    | None => []
    end.

  Definition writer_for (s : site) (a : access) : option (axis -> expr) :=
    match target a, lookup s (writers C) with
    | Shared _, Some [x; y; z] =>
        Some (fun along => without_variables match along with AxisX => x | AxisY => y | AxisZ => z end)
    | _, _ => None
    end.

  Definition another_thread (writer : axis -> expr) : list expr :=
    negation (conjunction (each_axis (fun a => Binary OEq (Special ThreadIdx a) (writer a)))) ::
    each_axis (fun a => Binary OBoth (Binary OLe (Const 0) (writer a)) (Binary OLt (writer a) (Special BlockDim a))).

  Definition writer_goal (d : description) : list goal :=
    match read_by (statement d) with
    | Some (s, a) =>
        let nobody := match writer_for s a with Some w => [negation (conjunction
          (another_thread w))] | None => [] end in
        [nobody ++ needs_writer s a d ++ facts (later d) ++ one_thread k]
    | None => []
    end.

  Section Pair.
    Variables (V : view) (ds : list description) (setting : list expr).

    (** The goals that [more] makes for a read whose writer is the second thread. *)
    Definition for_writer (more : list expr -> buffer -> description -> list goal) (d : description) : list goal :=
      match read_by (statement d) with
      | Some (s, a) =>
          match writer_for s a with
          | Some writer =>
              more (each_axis (fun x => Binary OEq (of_second (Special ThreadIdx x)) (of_first (writer x))) ++
                    map of_first (needs_writer s a d)) (target a) d
          | None => []
          end
      | None => []
      end.

    Definition before_any_boundary (needs : list expr) (_ : buffer) (a : description) : list goal :=
      let none := if_known 1 equal (ghost_term (slot 1) (earlier a)) (Some (Const 0)) in
      if is_constant 0 none then [] else [none :: needs ++ map of_first (facts (later a)) ++ setting].

    Definition at_last_boundary (needs : list expr) (memory : buffer) (a : description) : list goal :=
      flat_map (fun b => pair_goal V setting
                  (equal_slots V 1 (earlier a) (known (later b)) ++ of_second (not_written memory b) :: needs) a b)
        (boundary_steps V ds).

    Definition after_return (early : expr) (b : description) needs (memory : buffer) (a : description) : list goal :=
      let late := match ghost_term unsettled (earlier b) with Some e => e | None => Const 1 end in
      pair_goal V setting
        (early :: phases_behind OLt a b :: of_second (Binary OEither (not_written memory b) late) :: needs) a b.

    Definition block_goals : list goal :=
      phase_goals V ds setting is_sync ++
      flat_map (for_writer before_any_boundary) ds ++ flat_map (for_writer at_last_boundary) ds ++
      leaving_goals (in_block C) V ds setting (fun early b => flat_map (for_writer (after_return early b)) ds).
  End Pair.

  (** * Shuffles *)

  Definition shuffles (d : description) : bool :=
    match statement d with Meet _ _ _ CShuffle _ _ => true | _ => false end.

  Definition source_goal (d : description) : list goal :=
    match statement d with
    | Meet s _ mask CShuffle _ lane =>
        match match mask with Some m => term_of (earlier d) m | None => None end, term_of (earlier d) lane with
        | Some m, Some l =>
            let named := [Binary OLe (Const 0) l; Binary OLt l (Const 32); has_lane m l;
                          Binary OLt (rank_of_lane l) (volume_term BlockDim)] in
            [negation (conjunction named) :: claim_at C s (rank_of_lane l) :: facts (later d) ++ one_thread k]
        | _, _ => impossible
        end
    | _ => []
    end.

  Definition needs_source (a : description) : list expr :=
    match statement a with
    | Meet s _ _ _ _ lane =>
        match term_of (earlier a) lane with
        | Some l => [Binary OEq (of_second lane_term) (of_first l); of_first (claim_at C s (rank_of_lane l))]
        | None => []
        end
    | _ => []
    end.

  Definition warp_goals (V : view) (ds : list description) (anywhere : list expr) : list goal :=
    let setting := alike warp_term :: anywhere in
    phase_goals V ds setting (fun _ => true) ++
    match filter shuffles (boundary_steps V ds) with
    | [] => []
    | common => leaving_goals (in_warp C) V ds setting (fun early b =>
        flat_map (fun a => pair_goal V setting (early :: phases_behind OLe a b :: needs_source a) a b) common)
    end.

  Definition supply_goals : list goal :=
    let r := description_of k (alone C) in
    thread_goals k (alone C) r ++ flat_map writer_goal (steps r) ++ flat_map source_goal (steps r) ++
    match writers C with [] => [] | _ => plan_goals k (views (in_block C)) block_goals end ++
    if existsb shuffles (steps r) then plan_goals k (views (in_warp C)) warp_goals else [].
End Goals.
