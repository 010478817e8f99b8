(** Values that no claim covers are never used. The kernel's shadow is one thread's code with a register for each
    mark, which fails where a marked value is used. Mirrored by [cuq_lsp/prove/init/shadow.py]. *)

From Coq Require Import ZArith Bool List FMapPositive Lia.
From Cuq Require Export Init.Partners.
Import ListNotations.
Local Open Scope positive_scope.
Local Open Scope Z_scope.

Definition either (a b : expr) : expr :=
  if is_constant 0 a then b else if is_constant 0 b then a else Binary OEither a b.
Definition provided (a b : expr) : expr := if is_constant 0 a || is_constant 1 b then a else Binary OBoth a b.

(** Register [x] becomes [x~0], and its mark is in [x~1]. *)
Definition plain : expr -> expr := of_first.

Definition undecided (op : binary_op) (e : expr) : expr :=
  match op with OMul | OAnd | OBoth => plain e | OEither => negation (plain e) | _ => Const 1 end.

Section Shadow.
  Variable C : certificate.

  Definition is_suspect (x : register) : bool := existsb (Pos.eqb x) (suspects C).

  Fixpoint taint (e : expr) : expr :=
    match e with
    | Const _ | Param _ | Special _ _ => Const 0
    | Var x => if is_suspect x then Var x~1 else Const 0
    | Binary op a b =>
        let left := taint a in
        let right := taint b in
        match op with
        | OMul | OAnd | OBoth | OEither => either (provided left (either right (undecided op b))) (provided right
          (undecided op a))
        | _ => either left right
        end
    | Count _ a | Wrap _ _ a => taint a
    | Select test a b =>
        let yes := taint a in
        let no := taint b in
        either (taint test) (if expr_eqb yes no then yes else Select (plain test) yes no)
    | Float _ _ a b => either (taint a) (taint b)
    end.

  Definition never (d : expr) : stmt := if is_constant 0 d then Skip else Assert 1%positive (negation d).
  Definition mark (x : register) (d : expr) : stmt := if is_suspect x then Assign x~1 d else never d.

  Definition unclaimed (s : site) (value : expr) : expr :=
    let claim := claim_at C s value in if is_constant 1 claim then Const 0 else negation claim.

  Definition receiving (s : site) (x : register) (a : access) (then_ : stmt) : stmt :=
    Seq (never (taint (address a))) (Seq (mark x (unclaimed s (plain (address a)))) (Seq (Havoc x~0
      (8 * width a)) then_)).

  Fixpoint shadow (s : stmt) : stmt :=
    match s with
    | Seq a b => Seq (shadow a) (shadow b)
    | Assign x e => Seq (mark x (taint e)) (Assign x~0 (plain e))
    | Havoc x bits => Seq (mark x (Const 0)) (Havoc x~0 bits)
    | Assume e => Seq (never (taint e)) (Assume (plain e))
    | Load at_site x a => receiving at_site x a Skip
    | Store _ a e => Seq (never (taint (address a))) (never (taint e))
    | Update at_site x a e _ => receiving at_site x a (never (taint e))
    | Meet at_site x mask what offer lane =>
        let '(offered, received) :=
          match what, mask with
          | CShuffle, Some _ => (claim_at C at_site rank_term, unclaimed at_site (rank_of_lane (plain lane)))
          | CShuffle, None => (Const 1, Const 1)
          | _, _ => (Const 1, Const 0)
          end in
        Seq (never (match mask with Some m => either (taint m) (taint lane) | None => Const 0 end))
          (Seq (never (provided (taint offer) offered))
             match x with
             | Some x => Seq (mark x received) (Meet at_site (Some x~0%positive) None CSync (Const 0) (Const 0))
             | None => Skip
             end)
    | If e yes no => Seq (never (taint e)) (If (plain e) (shadow yes) (shadow no))
    | Loop inner => Loop (shadow inner)
    | Block name inner => Block name (shadow inner)
    | Operate _ _ operands => never (fold_right either (Const 0) (map taint operands))
    | Skip | Fence _ _ _ => Skip
    | Exit name => Exit name
    | Return | Fail _ => Return
    end.

  Definition shadow_goals (k : kernel) : list goal :=
    let r := describe (fun _ _ => None) (shadow (body k)) (shadow_followed C) (shadow_hints C) in
    map (fun g => g ++ one_thread k)
      (goals r ++ flat_map (fun d => match statement d with Fail _ => [facts (later d)] | _ => [] end) (steps r)).
End Shadow.

(** The events that may receive an unsupplied value, and those that may hand one on. *)
Section Unclaimed.
  Variables (C : certificate) (X : execution).
  Local Notation L := (launch_of X).

  Definition may_receive (e : event) : Prop :=
    let t := thread_of e in
    match action_at X e, action_at X (Event t (pred (index_of e))) with
    | Some (Accessed s _ _ _ offset _ _ _), _ => ~ claimed C L t s offset
    | Some (Left _), Some (Arrived s _ CShuffle _ lane) => ~ claimed C L t s (32 * warp_of t + lane)
    | _, _ => False
    end.

  Definition offers_unclaimed (e : event) : Prop :=
    exists s mask own lane, action_at X e = Some (Arrived s (Lanes mask CShuffle) CShuffle own lane) /\
      ~ claimed C L (thread_of e) s (rank (thread_of e)).
End Unclaimed.
