(** What one thread can do. A load or a meeting may give it any value: which values it really gets
    is for the memory model and [Execution] to say. *)

From Coq Require Import ZArith Bool List FMapPositive.
From Cuq Require Export Kernel.Syntax.
Import ListNotations.
Local Open Scope Z_scope.

(** Warp operations meet only those with the same mask and the same collective. *)
Inductive group := WholeBlock | Lanes (mask : Z) (c : collective).

Inductive action :=
| Accessed (s : site) (k : kind) (q : strength) (b : buffer) (offset width read written : Z)
| Fenced (s : site) (o : order) (among : scope)
| Arrived (s : site) (g : group) (c : collective) (offer lane : Z)
| Left (received : Z)
| Returned
| Failed (s : site)
| Operated (s : site) (op : operation) (values : list Z).

Inductive frame := Do (s : stmt) | EndOf (name : positive) | Waiting (x : option register).

Definition registers := PositiveMap.t Z.

Definition get (r : registers) (x : register) : Z :=
  match PositiveMap.find x r with Some v => v | None => 0 end.

Definition set (r : registers) (x : register) (v : Z) : registers := PositiveMap.add x v r.

Record state := State { todo : list frame; values : registers }.

Definition start (body : stmt) : state := State [Do body; Do Return] (PositiveMap.empty Z).

Fixpoint after (name : positive) (rest : list frame) : list frame :=
  match rest with
  | [] => [Do Return]
  | EndOf other :: outer => if Pos.eqb name other then outer else after name outer
  | _ :: outer => after name outer
  end.

Definition fits (bits v : Z) : bool := (0 <=? v) && (v <? 2 ^ bits).

(** One step, in which [v] is the value that comes from outside, if any does.
    [None]: the thread has stopped, or [v] is too large. *)
Definition step (c : context) (now : state) (v : Z) : option (option action * state) :=
  let r := values now in
  let value := eval c (get r) in
  match todo now with
  | [] => None
  | EndOf _ :: rest => Some (None, State rest r)
  | Waiting x :: rest => Some (Some (Left v), State rest (match x with Some x => set r x v | None => r end))
  | Do s :: rest =>
      let accessed site k a read written :=
        Some (Accessed site k (qualifiers a) (target a) (value (address a)) (width a) read written) in
      match s with
      | Skip => Some (None, State rest r)
      | Seq first second => Some (None, State (Do first :: Do second :: rest) r)
      | Assign x e => Some (None, State rest (set r x (value e)))
      | Havoc x bits => if fits bits v then Some (None, State rest (set r x v)) else None
      | Assume e => if truth (value e) then Some (None, State rest r) else None
      | Load site x a =>
          if fits (8 * width a) v then Some (accessed site Read a v 0, State rest (set r x v)) else None
      | Store site a e => Some (accessed site Write a 0 (wrap (8 * width a) false (value e)), State rest r)
      | Update site x a e reduction =>
          if fits (8 * width a) v then
            let written := wrap (8 * width a) false (eval c (get (set r x v)) e) in
            Some (accessed site (if reduction then Red else Atom) a v written, State rest (set r x v))
          else None
      | Fence site o among => Some (Some (Fenced site o among), State rest r)
      | Meet site x mask what offer lane =>
          let g := match mask with Some m => Lanes (value m) what | None => WholeBlock end in
          Some (Some (Arrived site g what (value offer) (value lane)), State (Waiting x :: rest) r)
      | If e yes no => Some (None, State (Do (if truth (value e) then yes else no) :: rest) r)
      | Loop inner => Some (None, State (Do inner :: Do (Loop inner) :: rest) r)
      | Block name inner => Some (None, State (Do inner :: EndOf name :: rest) r)
      | Exit name => Some (None, State (after name rest) r)
      | Return => Some (Some Returned, State [] r)
      | Fail site => Some (Some (Failed site), State [] r)
      | Operate site op operands => Some (Some (Operated site op (map value operands)), State rest r)
      end
  end.

Definition emitted (a : option action) : list action := match a with Some a => [a] | None => [] end.

(** Any finite beginning of a run counts, so a thread may stop anywhere. *)
Inductive runs (c : context) (from : state) : list action -> state -> Prop :=
| runs_none : runs c from [] from
| runs_more trace now v a next :
    runs c from trace now -> step c now v = Some (a, next) -> runs c from (trace ++ emitted a) next.
