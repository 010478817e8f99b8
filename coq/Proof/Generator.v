(** Symbolic execution of one thread. It yields a description of everything that the thread can do,
    valid if the goals that come with it are contradictory. Mirrored by [cuq_lsp/prove/phases/generator.py].

    Ghosts are extra registers that start at 0 and change only when the thread acts. Their updates and
    loop invariants speak of two states: [Var k~0] is key [k] now, [Var k~1] is key [k] before the
    action or the loop, and [Var 1] counts the loop's trips. *)

From Coq Require Import ZArith Bool List FMapPositive.
From Cuq Require Export Proof.SymbolicState Proof.Transitions.
Import ListNotations.
Local Open Scope Z_scope.

(** Hypotheses that must not all hold. *)
Definition goal := list expr.

Record loop_hint := LoopHint {
  changing : list key;
  invariants : list expr;
  (** Describe each trip as the first one or as following another. That ties ghosts set in the trip
      before to the registers, with no invariant about them. *)
  looks_back : bool;
  (** The keys that then get a name, so that a goal can leave out where they came from. *)
  carried : list key
}.

(** The terms on entry to the statement, and all that is known after it. *)
Record description := Description { statement : stmt; earlier : terms; later : symbolic_state }.

Record result := Result {
  onward : option symbolic_state;
  exits : list (positive * symbolic_state);
  steps : list description;
  goals : list goal
}.

Definition two_states (now before : terms) (trips : expr) : expr -> option expr :=
  substitute (fun x => match x with
                       | xO k => PositiveMap.find k now
                       | xI k => PositiveMap.find k before
                       | xH => Some trips
                       end).

Definition merge_any (A B : option symbolic_state) : option symbolic_state :=
  match A, B with Some A, Some B => Some (merge A B) | None, K | K, None => K end.

Definition go_on (K : symbolic_state) : result := Result (Some K) [] [] [].

Definition combine (ending : option symbolic_state) (a b : result) : result :=
  Result ending (exits a ++ exits b) (steps a ++ steps b) (goals a ++ goals b).

Definition and_then (a : result) (rest : symbolic_state -> result) : result :=
  match onward a with Some K => let b := rest K in combine (onward b) a b | None => a end.

Definition catch (name : positive) (inner : result) : result :=
  let here (exit : positive * symbolic_state) := Pos.eqb (fst exit) name in
  Result (fold_right (fun exit => merge_any (Some (snd exit))) (onward inner) (filter here (exits inner)))
    (filter (fun exit => negb (here exit)) (exits inner)) (steps inner) (goals inner).

Definition suppose (e : expr) (K : symbolic_state) : symbolic_state := learn (term_of (known K) e) K.

Definition arbitrary (x : register) (bits : Z) (K : symbolic_state) : symbolic_state :=
  suppose (Binary OBoth (Binary OLe (Const 0) (Var x)) (Binary OLt (Var x) (Const (2 ^ bits))))
    (assign x None K).

Definition register_effect (s : stmt) (K : symbolic_state) : symbolic_state :=
  match s with Load _ x a | Update _ x a _ _ => arbitrary x (8 * width a) K | _ => K end.

(** * Loops *)

Definition changes (hint : loop_hint) (k : key) : bool := existsb (Pos.eqb k) (changing hint).

Definition learn_all (l : list expr) (before : terms) (trips : expr) (K : symbolic_state) : symbolic_state :=
  fold_right (fun e => learn (two_states (known K) before trips e)) K l.

(** The start of any trip. The variable [unused entry] is the number of trips so far. *)
Definition any_trip (hint : loop_hint) (entry : symbolic_state) : symbolic_state :=
  let trips := Var (unused entry) in
  let counted := learn (Some (Binary OLe (Const 0) trips)) (reserve entry) in
  let blank := revise (fun k _ => if changes hint k then Become None else Keep) counted in
  learn_all (invariants hint) (known entry) trips blank.

(** [K] is the start of a trip too. Names its carried values, and adds the invariants. *)
Definition restate (hint : loop_hint) (entry K : symbolic_state) : symbolic_state :=
  let unchanged := map (fun k => Binary OEq (Var (xO k)) (Var (xI k))) (carried hint) in
  learn_all (invariants hint) (known entry) (Var (unused K))
    (any_trip (LoopHint (carried hint) unchanged false []) K).

Definition establish (hint : loop_hint) (entry K : symbolic_state) (trips : expr) : list goal :=
  map (fun invariant => facts
    (learn (option_map negation (two_states (known K) (known entry) trips invariant)) K))
    (invariants hint).

Definition leaves_the_rest (hint : loop_hint) (entry K : symbolic_state) : bool :=
  forallb (fun '(k, e) => if changes hint k then true else
                          match PositiveMap.find k (known K) with Some e' => expr_eqb e e' | None => false end)
    (PositiveMap.elements (known entry)).

Definition preserve (hint : loop_hint) (entry : symbolic_state) (back : option symbolic_state) : list goal :=
  match back with
  | None => []
  | Some K =>
      if leaves_the_rest hint entry K then establish hint entry K (Binary OAdd (Var (unused entry)) (Const 1))
        else [[]]
  end.

Definition first_or_next (entry : symbolic_state) (back : option symbolic_state) : symbolic_state :=
  match back with Some K => merge entry K | None => entry end.

Definition repeat_body (hint : loop_hint) (trip : symbolic_state -> result) (entry : symbolic_state) : result :=
  let any := trip (any_trip hint entry) in
  let inductive := establish hint entry entry (Const 0) ++ preserve hint entry (onward any) ++ goals any in
  if looks_back hint then
    let linked := trip (restate hint entry (first_or_next entry (onward any))) in
    Result None (exits linked) (steps linked) (inductive ++ goals linked)
  else Result None (exits any) (steps any) inductive.

Fixpoint loops_in (s : stmt) : nat :=
  match s with
  | Seq a b | If _ a b => loops_in a + loops_in b
  | Loop inner => S (loops_in inner)
  | Block _ inner => loops_in inner
  | _ => 0
  end.

Definition zeroes (followed : list key) : terms :=
  fold_right (fun k => PositiveMap.add k (Const 0)) (PositiveMap.empty expr) followed.

Section Generator.
  (** The new value of a ghost when a statement acts; [None] leaves it alone. *)
  Variable update : stmt -> positive -> option expr.

  Definition update_ghosts (s : stmt) (before : terms) (K : symbolic_state) : symbolic_state :=
    revise (fun k _ => match match k with xI g => update s g | _ => None end with
                       | Some e => Become (two_states (known K) before (Const 0) e)
                       | None => Keep
                       end) K.

  Definition act (s : stmt) (before after : symbolic_state) : result :=
    let K := update_ghosts s (known before) after in Result (Some K) [] [Description s (known before) K] [].

  (** [hints] has one entry for each loop, in the order of the text. *)
  Fixpoint execute (s : stmt) (hints : list loop_hint) (K : symbolic_state) : result :=
    match s with
    | Skip => go_on K
    | Seq a b => and_then (execute a hints K) (execute b (skipn (loops_in a) hints))
    | Assign x e => go_on (assign x (term_of (known K) e) K)
    | Havoc x bits => go_on (arbitrary x bits K)
    | Assume e => go_on (suppose e K)
    | Load _ _ _ | Store _ _ _ | Update _ _ _ _ _ | Fence _ _ _ | Operate _ _ _ => act s K (register_effect s K)
    | Meet _ x _ _ _ _ =>
        and_then (act s K K) (fun K => act Skip K (match x with Some x => assign x None K | None => K end))
    | If e yes no =>
        let a := execute yes hints (suppose e K) in
        let b := execute no (skipn (loops_in yes) hints) (suppose (negation e) K) in
        combine (merge_any (onward a) (onward b)) a b
    | Loop inner => repeat_body (hd (LoopHint [] [] false []) hints) (execute inner (tl hints)) K
    | Block name inner => catch name (execute inner hints K)
    | Exit name => Result None [(name, K)] [] []
    | Return | Fail _ => Result None [] (steps (act s K K)) []
    end.

  (** Only the [followed] keys get terms; whatever depends on another one is unknown. *)
  Definition describe (program : stmt) (followed : list key) (hints : list loop_hint) : result :=
    let r := execute (Seq program Return) hints (SymbolicState 1 (zeroes followed) []) in
    Result None [] (steps r) (match exits r with [] => goals r | _ => [[]] end).
End Generator.
