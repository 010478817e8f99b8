(** The rules that scripts may use at a standstill, besides those of [Protocol/Rules.v].
    Mirrored by [cuq_lsp/prove/progress/rules.py].

    An event [Rests] if it is a return, the arrival at which its thread is blocked, or a poll that keeps failing. *)

From Coq Require Import ZArith Bool List.
From Cuq Require Export Progress.Polls Protocol.Rules Kernel.Progress.
Import ListNotations.
Local Open Scope term_scope.

(** A poll's condition, about event [i]. *)
Fixpoint as_term (i : nat) (e : expr) : option term :=
  match e with
  | Const v => Some (Num v)
  | Var 1%positive => Some (Of Value i)
  | Var 2%positive => Some (Of Offset i)
  | Var 3%positive => Some (Of Index i)
  | Var g => Some (Of (Ghost g) i)
  | Binary op a b => match as_term i a, as_term i b with Some a, Some b => Some (Op op a b) | _, _ => None end
  | _ => if expr_eqb (without_variables e) e then Some (Within i e) else None
  end.

Section Rules.
  Variables (k : kernel) (descriptions : list description) (counters : list site).
  Variables (P : polling) (margin : nat) (promise : residency).

  Definition level (t : term) : term := Op OMin t (Num (ceiling P)).

  Definition only_reads i := 
    is Reads i /\ (~ is Writes i \/
      any_of (map (fun poll => bears (operation_at (fst poll)) i) (polls P)) /\
        level (Of Value i) = level (Of Written i)).
  Definition alters i := is Writes i /\ ~ only_reads i.

  Definition blocks i := Within i (volume_term GridDim).

  (** That block starts, given that the block of event [i] has. *)
  Definition has_started i (block : term) : term :=
    match promise with
    | AnyOrder => block = Of BlockNumber i
    | InOrder => Num 0 <= block /\ block <= Of BlockNumber i
    | Together => Num 0 <= block /\ block < blocks i
    end.

  Definition final i (block rank : term) : list (list term) :=
    [[~ (has_started i block /\ Num 0 <= rank /\ rank < threads i)];
     [Of BlockNumber new = block; Of Rank new = rank; is Rests new]].

  Definition failing i (poll : site * expr) : list term :=
    [bears (operation_at (fst poll)) i; only_reads i; is Current i] ++ match as_term i (snd poll) with Some t =>
      [t] | None => [] end.

  (** A thread of its block is polling, and has not passed the barrier that [i] arrives at. *)
  Definition blocked_at i (d : description) : list term :=
    [is Rests new; is Reads new; same BlockNumber new i] ++
    match statement d with
    | Meet s _ None _ _ _ => [Of (Ghost (visits (barrier_at s))) new <= Of (Ghost (visits (barrier_at s))) i]
    | _ => []
    end ++ fits_description d i.

  Definition standing i : list (list term) :=
    [~ is Rests i] :: [bears returning i; ~ is Reads i] :: map (failing i) (polls P) ++
    map (blocked_at i) (filter (fun d => is_meeting (statement d)) descriptions).

  (** [other] is [r], or an atomic operation before it. *)
  Definition behind r : list term := [is Reads other; same_cell other r; is Writes other \/ same_event other r].

  (** Going back from [r] past operations that changed nothing, [other] read the last change, or the value at launch. *)
  Definition lasting r : list (list term) :=
    let found := is Current other :: only_reads other :: (level (Of Value other) = level (Of Value r)) :: behind r in
    [[~ (traceable r /\ is Current r /\ only_reads r)];
     found ++ at_launch k other;
     (~ (continues new other /\ only_reads new)) :: found ++ supplied new other].

  Definition all_visits (marks : list mark) i : term :=
    fold_right (fun m sum => Of (Ghost (visits m)) i + sum) (Num 0) (nodup Pos.eq_dec marks).

  (** If the thread of this rank in each block has been to the marks often enough, a counter that never falls shows it. *)
  Definition counted r (marks : list mark) (rank each : term) : list (list term) :=
    [[~ (traceable r /\ is Current r /\ only_reads r /\ Num 0 <= rank /\ rank < threads r)];
     [is Rests new; Of Rank new = rank; all_visits marks new < each];
     [selected (Marked marks) new; ~ (alters new /\ same_cell new r /\ Of Value new < Of Written new)];
     (Of Value other + each * blocks r <= Of Value r) :: behind r ++ at_launch k other;
     (~ (continues new other /\ Of Value new <= Of Written new)) :: behind r ++ supplied new other].

  Definition at_rest_alternatives (r : resting_rule) : list (list term) :=
    let lifted := relocate old in
    match r with
    | Final i block rank => final (old i) (lifted block) (lifted rank)
    | Standing i => standing (old i)
    | Recent last i =>
        let '(last, i) := (old last, old i) in
        [[is Rests last /\ is Reads last /\ same_thread last i /\
          Of Index last <= Of Index i + Num (Z.of_nat margin) /\ is Reads i ==>
          is Current i /\ only_reads i]]
    | Closing last i =>
        let '(last, i) := (old last, old i) in
        [[is Rests last /\ same_thread last i ==> not_after i last \/ is Reads last /\ (is Fences i \/ only_reads i)]]
    | Lasting r => lasting (old r)
    | Undisturbed w r source =>
        let '(w, r, source) := (old w, old r, old source) in
        [[is Current r /\ alters w /\ same_cell w r /\ only_reads r ==>
          ~ is Fresh r /\ ~ (Is Feeds source r /\ (Is Observes source w \/ Is Precedes source w /\
            ~ same_event source w))]]
    | Alone r source r' source' =>
        let final r w := is Current r /\ Is Feeds w r /\ alters w /\ same_cell w r in
        let '(r, source, r', source') := (old r, old source, old r', old source') in
        [[final r source /\ final r' source' /\ same_cell r r' /\ only_reads r /\ only_reads r' ==>
          same_event source source']]
    | Counted r marks rank each =>
        match promise with Together => counted (old r) marks (lifted rank) (lifted each) | _ => [[]] end
    end.

  (** There is no race at all, so every event is early. *)
  Definition all_alternatives (r : rule) : list (list term) :=
    match r with
    | AtRest r => at_rest_alternatives r
    | Running i => map (cons (early (old i))) (alternatives k descriptions counters r)
    | _ => alternatives k descriptions counters r
    end.
End Rules.
