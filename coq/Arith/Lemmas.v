(** Facts about atoms that linear reasoning cannot see. Each is itself a condition of the language. *)

From Coq Require Import ZArith Bool List Lia.
From Cuq Require Import Arith.Terms Arith.Bits Arith.Evidence.
Import ListNotations.

Declare Scope expr_scope.
Delimit Scope expr_scope with expr.
Local Infix "+" := (Binary OAdd) : expr_scope.
Local Infix "-" := (Binary OSub) : expr_scope.
Local Infix "*" := (Binary OMul) : expr_scope.
Local Infix "/" := (Binary ODiv) : expr_scope.
Local Infix "mod" := (Binary OMod) : expr_scope.
Local Infix "=" := (Binary OEq) : expr_scope.
Local Infix "<>" := (Binary ONe) : expr_scope.
Local Infix "<" := (Binary OLt) : expr_scope.
Local Infix "<=" := (Binary OLe) : expr_scope.
Local Infix "/\" := (Binary OBoth) : expr_scope.
Local Infix "\/" := (Binary OEither) : expr_scope.
Local Notation "# v" := (Const v%Z) (at level 1, format "# v").
Local Notation band := (Binary OAnd).
Local Notation bxor := (Binary OXor).

Definition power (k : expr) : expr := match k with Const v => #(2 ^ v) | _ => Binary OShl #1 k end.

Definition lowest (bits : Z) (signed : bool) : Z := (if signed then - 2 ^ (bits - 1) else 0)%Z.

Local Open Scope expr_scope.

(** What defines the atom [t], or the most that can be said of it cheaply. *)
Definition meaning (t : expr) : expr :=
  match t with
  | Binary (ODiv | OMod) a b =>
      a = b * (a / b) + a mod b /\
      (b <= #0 \/ #0 <= a mod b /\ a mod b < b) /\
      (#0 <= b \/ b < a mod b /\ a mod b <= #0) /\
      (b <> #0 \/ a / b = #0)
  | Binary (OQuot | ORem) a b =>
      a = b * Binary OQuot a b + Binary ORem a b /\
      (b <= #0 \/ (a < #0 \/ #0 <= Binary ORem a b /\ Binary ORem a b < b) /\
                  (#0 < a \/ Binary ORem a b <= #0 /\ #0 < Binary ORem a b + b))
  | Binary OMin a b => t <= a /\ t <= b /\ (a <= t \/ b <= t)
  | Binary OMax a b => a <= t /\ b <= t /\ (t <= a \/ t <= b)
  | Binary OAnd a b =>
      (a < #0 \/ #0 <= t /\ t <= a) /\ (b < #0 \/ #0 <= t /\ t <= b) /\ (b <> #(-1) /\ a <> b \/ t = a)
  | Binary OOr a b => t = a + b - band a b
  | Binary OXor a b => t = a + b - #2 * band a b
  | Binary OShl a k => k < #0 \/ t = a * power k /\ k < power k
  | Binary OShr a k => k < #0 \/ t = a / power k
  | Binary (OEq | ONe | OLt | OLe | OBoth | OEither) _ _ =>
      #0 <= t /\ t <= #1 /\ (t < #1 \/ t) /\ (#0 < t \/ t = #0)
  | Count Ones a => #0 <= t /\ t <= Count Length a
  | Count Length a => #0 <= t /\ (a <= #0 \/ a < power t /\ power t <= #2 * a) /\ (#0 < a \/ t <= #0)
  | Wrap bits signed a =>
      let low := #(lowest bits signed) in
      let high := #(lowest bits signed + 2 ^ bits) in
      #bits < #0 \/ low <= t /\ t < high /\ (t = a \/ a < low \/ high <= a)
  | Select c a b => (c = #0 \/ t = a) /\ (c \/ t = b)
  | _ => #1
  end.

Definition wrapping (t : expr) : expr :=
  match t with
  | Wrap bits signed a => t = #(lowest bits signed) + (a - #(lowest bits signed)) mod #(2 ^ bits)
  | _ => #1
  end.

Definition congruent (s t : expr) : expr :=
  match s, t with
  | Binary op a b, Binary _ a' b' => a <> a' \/ b <> b' \/ s = Binary op a' b'
  | Float op bits a b, Float _ _ a' b' => a <> a' \/ b <> b' \/ s = Float op bits a' b'
  | Count what a, Count _ a' => a <> a' \/ s = Count what a'
  | Wrap bits signed a, Wrap _ _ a' => a <> a' \/ s = Wrap bits signed a'
  | _, _ => #1
  end.

(** Takes the low [k] bits off a mask [m] in which they are all equal. *)
Definition mask_step (a b : expr) (m k : Z) : expr :=
  let high := #(2 ^ k) * band (a / #(2 ^ k)) #(m / 2 ^ k) in
  if (m mod 2 ^ k =? 0)%Z then #k < #0 \/ b <> #m \/ band a b = high
  else if (m mod 2 ^ k =? 2 ^ k - 1)%Z then #k < #0 \/ b <> #m \/ band a b = a mod #(2 ^ k) + high
  else #1.

Definition low_bits (v k : expr) : expr := band v (power k - #1).

(** If bit [i] is set, then fewer are set below it than below a higher bit [j], or in all. *)
Definition bit_rank (v i j : expr) : expr :=
  let rank k := Count Ones (low_bits v k) in
  v < #0 \/ i < #0 \/ Binary OShr v i mod #2 <> #1 \/
  rank i < Count Ones v /\ (j <= i \/ rank i < rank j /\ #0 < low_bits v j).

Definition statement (r : rule) (operands : list expr) : expr :=
  match r, operands with
  | Meaning, [t] => meaning t
  | Wrapping, [t] => wrapping t
  | Congruent, [s; t] => congruent s t
  | Scale, [d; m] =>
      m < #0 \/ #0 < d /\ m <= d * m \/ d < #0 /\ d * m + m <= #0 \/ d = #0 /\ d * m = #0
  | Vanish, [d; m] => d * m = #0 \/ d <> #0
  | PowerOrder, [j; k; gap] =>
      j < #0 \/ gap < #0 \/
      (k < j + gap \/ power j * power gap <= power k) /\ (j + gap < k \/ power k <= power j * power gap)
  | Commute, [Binary OAnd a b] => band a b = band b a
  | MaskStep, [a; b; Const m; Const k] => mask_step a b m k
  | LowMask, [a; b; k] => k < #0 \/ b + #1 <> power k \/ band a b = a mod power k
  | OneBit, [a; b; k] => k < #0 \/ b <> power k \/ band a b = power k * ((a / power k) mod #2)
  | BitRange, [a; b; k] => a < #0 \/ b < #0 \/ power k <= a \/ power k <= b \/ a + b - band a b < power k
  | XorCancel, [a; b; a'; b'] =>
      b <> b' \/ (bxor a b <> bxor a' b' \/ a = a') /\ (bxor a b <> a' \/ bxor a' b' = a)
  | XorMask, [a; b; a'; b'] => b <> b' \/ bxor a b <> a' \/ band a' b' = b - band a b
  | CountBound, [Count what a; k] => k < #0 \/ power k <= a \/ Count what a <= k
  | OneHot, [a] => Count Ones a <> #1 \/ a = power (Count Length a - #1)
  | LowestBit, [a; b] => a <= #0 \/ b + #1 <> a \/ band a b <> #0 \/ Count Ones a = #1
  | CountHalf, [a; b] => b < #0 \/ a < b * #2 \/ b * #2 + #1 < a \/ Count Ones a = Count Ones b + a - b * #2
  | CountPower, [a; k] => k < #0 \/ a <> power k \/ Count Ones a = #1
  | BitRank, [v; i; j] => bit_rank v i j
  | Between, [Select _ a b as t] => (b < a \/ a <= t /\ t <= b) /\ (a < b \/ b <= t /\ t <= a)
  | _, _ => #1
  end.

Local Close Scope expr_scope.
Local Open Scope Z_scope.

Lemma wrap_value bits signed v : wrap bits signed v = lowest bits signed + (v - lowest bits signed) mod 2 ^ bits.
Proof.
  unfold wrap. fold (lowest bits signed). destruct (_ && _) eqn:inside; [|reflexivity].
  apply andb_prop in inside as [?%Z.leb_le ?%Z.ltb_lt]. rewrite Z.mod_small; lia.
Qed.

Section Valuation.
  Variables (c : context) (r : register -> Z).

  Lemma power_value k : eval c r (power k) = 2 ^ eval c r k.
  Proof. destruct k; try reflexivity; apply Z.shiftl_1_l. Qed.

  (** The condition as a proposition, for [lia]. *)
  Fixpoint proposition (e : expr) : Prop :=
    match e with
    | Binary OBoth a b => proposition a /\ proposition b
    | Binary OEither a b => proposition a \/ proposition b
    | Binary OEq a b => eval c r a = eval c r b
    | Binary ONe a b => eval c r a <> eval c r b
    | Binary OLt a b => eval c r a < eval c r b
    | Binary OLe a b => eval c r a <= eval c r b
    | _ => eval c r e <> 0
    end.

  Lemma proposition_holds e : proposition e <-> holds c r e.
  Proof.
    induction e as [| | | |op a left b right| | | |]; try reflexivity.
    destruct op; try reflexivity; cbn [proposition];
      rewrite ?holds_both, ?holds_either, ?holds_eq, ?holds_ne, ?holds_lt, ?holds_le; tauto.
  Qed.

  Local Ltac arithmetic := cbn [proposition eval apply_binary]; rewrite ?power_value.

  Lemma condition_meaning t : 0 <= eval c r t <= 1 ->
    proposition (#0 <= t /\ t <= #1 /\ (t < #1 \/ t) /\ (#0 < t \/ t = #0))%expr.
  Proof. arithmetic. rewrite proposition_holds. unfold holds. lia. Qed.

  Lemma binary_meaning op a b : proposition (meaning (Binary op a b)).
  Proof.
    destruct op; cbn [meaning]; try discriminate;
      try (apply condition_meaning; cbn [eval apply_binary];
        match goal with |- _ <= Z.b2z ?t <= _ => now destruct t end);
      arithmetic; generalize (eval c r a), (eval c r b); intros x y.
    1, 2: generalize (Z_div_mod_eq_full x y), (Z.mod_pos_bound x y), (Z.mod_neg_bound x y);
      assert (y = 0 -> x / y = 0) by (intros ->; apply Zdiv_0_r); lia.
    1, 2: generalize (Z.quot_rem' x y), (Z.rem_bound_pos x y), (Z.rem_bound_pos (- x) y);
      rewrite Z.rem_opp_l'; lia.
    1, 2: lia.
    - generalize (land_bounds x y), (land_bounds y x). rewrite (Z.land_comm y x).
      assert (y = -1 \/ x = y -> Z.land x y = x) by (intros [-> | ->]; auto using Z.land_m1_r, Z.land_diag).
      lia.
    - apply lor_sum.
    - apply lxor_sum.
    - generalize (Z.shiftl_mul_pow2 x y), (Z.pow_gt_lin_r 2 y). lia.
    - generalize (Z.shiftr_div_pow2 x y). lia.
  Qed.

  Lemma meaning_sound t : proposition (meaning t).
  Proof.
    destruct t as [| | | |op a b|[] a|bits signed a|test a b|]; try discriminate;
      [apply binary_meaning|cbn [meaning]; arithmetic ..].
    - apply count_bounds.
    - cbn [eval]. generalize (eval c r a); intros x.
      generalize (count_bounds Length x), (length_range x), (count_below Length x 0). lia.
    - rewrite wrap_value. generalize (lowest bits signed), (eval c r a); intros low x.
      generalize (Z.mod_pos_bound (x - low) (2 ^ bits)), (Z.mod_small (x - low) (2 ^ bits)),
        (Z.pow_pos_nonneg 2 bits). generalize (2 ^ bits). lia.
    - rewrite proposition_holds. unfold holds, truth. destruct (Z.eqb_spec (eval c r test) 0); simpl; tauto.
  Qed.

  Lemma congruent_sound s t : proposition (congruent s t).
  Proof.
    destruct s; try discriminate; destruct t; try discriminate; cbn [congruent proposition eval];
      repeat match goal with |- ?x <> ?y \/ _ => destruct (Z.eq_dec x y) as [->|]; [right|now left] end;
      reflexivity.
  Qed.

  Lemma mask_step_sound a b m k : proposition (mask_step a b m k).
  Proof.
    unfold mask_step. generalize (land_split (eval c r a) m k).
    destruct (Z.eqb_spec (m mod 2 ^ k) 0) as [->|_];
      [|destruct (Z.eqb_spec (m mod 2 ^ k) (2 ^ k - 1)) as [->|_]; [|discriminate]];
      arithmetic; intros split; (destruct (Z.lt_ge_cases k 0); [now left|right]);
      (destruct (Z.eq_dec (eval c r b) m) as [->|]; [right|now left]); rewrite split by assumption.
    - now rewrite Z.land_0_r.
    - now rewrite land_low, Zmod_mod.
  Qed.

  (** Goes through [p \/ q \/ conclusion], assuming that each side condition fails. *)
  Local Ltac unless :=
    repeat match goal with
           | |- ?x < ?y \/ _ => destruct (Z.lt_ge_cases x y); [now left|right]
           | |- ?x <= ?y \/ _ => destruct (Z.le_gt_cases x y); [now left|right]
           | |- ?x <> ?y \/ _ => destruct (Z.eq_dec x y); [right|now left]
           | |- (_ \/ _) /\ _ => split
           end.

  Lemma bit_rank_sound v i j : proposition (bit_rank v i j).
  Proof.
    unfold bit_rank, low_bits. arithmetic. unless.
    match goal with set_ : _ mod 2 = 1 |- _ => apply bit_test in set_ end.
    split; [| unless]; rewrite !land_low by lia; [now apply count_low | now apply count_lower].
  Qed.

  Lemma statement_sound name operands : holds c r (statement name operands).
  Proof.
    apply proposition_holds. unfold statement.
    repeat match goal with |- proposition match ?x with _ => _ end => destruct x; try discriminate end;
      auto using meaning_sound, congruent_sound, mask_step_sound, bit_rank_sound.
    { match goal with |- proposition (wrapping ?t) => destruct t end; try discriminate. apply wrap_value. }
    all: arithmetic.
    - match goal with |- ?m < 0 \/ 0 < ?d /\ _ \/ _ => generalize m d end. intros m d.
      destruct (Z.lt_ge_cases m 0); [now left|right].
      destruct (Z.lt_trichotomy d 0) as [|[|]]; [right; left|right; right|left]; nia.
    - rewrite Z.mul_eq_0. lia.
    - unless; rewrite <- Z.pow_add_r by assumption; apply Z.pow_le_mono_r; lia.
    - apply Z.land_comm.
    - unless. rewrite <- land_low by assumption. f_equal. lia.
    - unless. rewrite <- land_bit by assumption. now f_equal.
    - unless. rewrite <- lor_sum. now apply lor_range.
    - unless; eauto using lxor_injective, lxor_back.
    - unless. rewrite <- land_lxor. congruence.
    - unless. now apply count_below.
    - unless. now apply one_hot.
    - unless. apply lowest_bit_alone; [assumption|]. etransitivity; [| eassumption]. f_equal. lia.
    - unless. rewrite (Z.mul_comm _ 2). apply count_half; lia.
    - unless. etransitivity; [| apply count_power; eassumption]. now f_equal.
    - destruct (truth _); lia.
  Qed.
End Valuation.
