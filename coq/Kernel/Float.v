(** IEEE 754 arithmetic on bit patterns of 32 or 64 bits, rounding to nearest even.
    [SpecFloat] is the standard library's executable specification and needs no axiom. *)

From Coq Require Import ZArith Bool Floats.SpecFloat.
Local Open Scope Z_scope.

Inductive float_op :=
| FAdd | FSub | FMul | FDiv | FMin | FMax | FEq | FLt | FLe | FSqrt | FFromInt | FToInt | FResize.

Section Format.
  Variable bits : Z.

  Definition precision := if bits =? 32 then 24 else 53.
  Definition max_exponent := if bits =? 32 then 128 else 1024.
  Let hidden_bit := 2 ^ (precision - 1).
  Let sign_bit := 2 ^ (bits - 1).
  Let top_exponent := 2 * max_exponent - 1.
  Let min_exponent := 3 - max_exponent - precision.

  Definition decode (pattern : Z) : spec_float :=
    let negative := Z.testbit pattern (bits - 1) in
    let exponent := (pattern mod sign_bit) / hidden_bit in
    let fraction := pattern mod hidden_bit in
    if exponent =? top_exponent then (if fraction =? 0 then S754_infinity negative else S754_nan)
    else match (if exponent =? 0 then fraction else hidden_bit + fraction) with
         | Zpos mantissa => S754_finite negative mantissa (min_exponent + Z.max 0 (exponent - 1))
         | _ => S754_zero negative
         end.

  (** Every NaN becomes the one that PTX produces. *)
  Definition encode (x : spec_float) : Z :=
    let sign (negative : bool) := if negative then sign_bit else 0 in
    match x with
    | S754_zero s => sign s
    | S754_infinity s => sign s + top_exponent * hidden_bit
    | S754_nan => sign_bit - 1
    | S754_finite s mantissa exponent => sign s + (exponent - min_exponent) * hidden_bit + Zpos mantissa
    end.

  Definition round (x : spec_float) : spec_float :=
    match x with
    | S754_finite s mantissa exponent =>
        binary_normalize precision max_exponent (if s then Zneg mantissa else Zpos mantissa) exponent s
    | _ => x
    end.
End Format.

Definition minimum (x y : spec_float) : spec_float :=
  match x, y with
  | S754_nan, z | z, S754_nan => z
  | S754_zero s, S754_zero t => S754_zero (s || t)
  | _, _ => if SFltb y x then y else x
  end.

Definition truncate (x : spec_float) : Z :=
  let signed (negative : bool) (magnitude : Z) := if negative then - magnitude else magnitude in
  match x with
  | S754_finite s mantissa exponent => signed s (Z.shiftl (Zpos mantissa) exponent)
  | S754_infinity s => signed s (2 ^ 128)
  | _ => 0
  end.

Definition apply_float (op : float_op) (bits a b : Z) : Z :=
  let p := precision bits in
  let e := max_exponent bits in
  let x := decode bits a in
  let y := decode bits b in
  match op with
  | FAdd => encode bits (SFadd p e x y)
  | FSub => encode bits (SFsub p e x y)
  | FMul => encode bits (SFmul p e x y)
  | FDiv => encode bits (SFdiv p e x y)
  | FMin => encode bits (minimum x y)
  | FMax => encode bits (SFopp (minimum (SFopp x) (SFopp y)))
  | FEq => Z.b2z (SFeqb x y)
  | FLt => Z.b2z (SFltb x y)
  | FLe => Z.b2z (SFleb x y)
  | FSqrt => encode bits (SFsqrt p e x)
  | FFromInt => encode bits (binary_normalize p e a 0 false)
  | FToInt => truncate x
  | FResize => encode bits (round bits (decode (if bits =? 32 then 64 else 32) a))
  end.
