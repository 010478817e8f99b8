(** Pure expressions over unbounded integers. Machine arithmetic is spelled out with [Wrap].
    A condition holds when it is not 0, and a float is its bit pattern. *)

From Coq Require Import ZArith Bool.
From Cuq Require Export Kernel.Float.
Local Open Scope Z_scope.

Inductive geometry := ThreadIdx | BlockIdx | BlockDim | GridDim.
Inductive axis := AxisX | AxisY | AxisZ.

Inductive binary_op :=
| OAdd | OSub | OMul | ODiv | OMod | OQuot | ORem | OMin | OMax
| OAnd | OOr | OXor | OShl | OShr
| OEq | ONe | OLt | OLe | OBoth | OEither.

Inductive bit_count := Ones | Length.

Definition register := positive.

Inductive expr :=
| Const (value : Z)
| Var (x : register)
| Param (index : nat)
| Special (g : geometry) (a : axis)
| Binary (op : binary_op) (left right : expr)
| Count (what : bit_count) (operand : expr)
| Wrap (bits : Z) (signed : bool) (operand : expr)
| Select (condition yes no : expr)
| Float (op : float_op) (bits : Z) (left right : expr).

Definition truth (v : Z) : bool := negb (v =? 0).

Definition apply_binary (op : binary_op) (a b : Z) : Z :=
  match op with
  | OAdd => a + b
  | OSub => a - b
  | OMul => a * b
  | ODiv => a / b
  | OMod => a mod b
  | OQuot => Z.quot a b
  | ORem => Z.rem a b
  | OMin => Z.min a b
  | OMax => Z.max a b
  | OAnd => Z.land a b
  | OOr => Z.lor a b
  | OXor => Z.lxor a b
  | OShl => Z.shiftl a b
  | OShr => Z.shiftr a b
  | OEq => Z.b2z (a =? b)
  | ONe => Z.b2z (negb (a =? b))
  | OLt => Z.b2z (a <? b)
  | OLe => Z.b2z (a <=? b)
  | OBoth => Z.b2z (truth a && truth b)
  | OEither => Z.b2z (truth a || truth b)
  end.

Fixpoint ones (p : positive) : Z :=
  match p with
  | xH => 1
  | xO q => ones q
  | xI q => 1 + ones q
  end.

Definition apply_count (what : bit_count) (v : Z) : Z :=
  match v, what with
  | Zpos p, Ones => ones p
  | Zpos p, Length => Zpos (Pos.size p)
  | _, _ => 0
  end.

(** The test changes no result: it spares the division in the usual case. *)
Definition wrap (bits : Z) (signed : bool) (v : Z) : Z :=
  let lowest := if signed then - 2 ^ (bits - 1) else 0 in
  let modulus := 2 ^ bits in
  if (lowest <=? v) && (v <? lowest + modulus) then v else lowest + (v - lowest) mod modulus.

(** What a thread can read besides its registers. *)
Record context := Context { argument : nat -> Z; special : geometry -> axis -> Z }.

Fixpoint eval (c : context) (r : register -> Z) (e : expr) : Z :=
  match e with
  | Const v => v
  | Var x => r x
  | Param index => argument c index
  | Special g a => special c g a
  | Binary op a b => apply_binary op (eval c r a) (eval c r b)
  | Count what a => apply_count what (eval c r a)
  | Wrap bits signed a => wrap bits signed (eval c r a)
  | Select condition yes no => if truth (eval c r condition) then eval c r yes else eval c r no
  | Float op bits a b => apply_float op bits (eval c r a) (eval c r b)
  end.

Definition holds (c : context) (r : register -> Z) (e : expr) : Prop := eval c r e <> 0.
