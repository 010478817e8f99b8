(** Conditions in negation normal form, over polynomial inequalities. *)

From Coq Require Import ZArith Bool List Lia.
From Cuq Require Export Arith.Polynomial.
Import ListNotations.
Local Open Scope Z_scope.

Inductive formula := Nonneg (p : polynomial) | Conj (f g : formula) | Disj (f g : formula).

Definition decided (f : formula) : option bool :=
  match f with
  | Nonneg [] => Some true
  | Nonneg [(k, [])] => Some (0 <=? k)
  | _ => None
  end.

Definition conjoin (f g : formula) : formula :=
  match decided f, decided g with
  | Some true, _ => g
  | Some false, _ | _, Some true => f
  | _, Some false => g
  | _, _ => Conj f g
  end.

Definition disjoin (f g : formula) : formula :=
  match decided f, decided g with
  | Some false, _ => g
  | Some true, _ | _, Some false => f
  | _, Some true => g
  | _, _ => Disj f g
  end.

(** [p + gap <= q] *)
Definition below (gap : Z) (p q : polynomial) : formula :=
  Nonneg (tighten (insert (- gap) [] (add_multiple (-1) [] p q))).

Definition equality (wanted : bool) (p q : polynomial) : formula :=
  if wanted then conjoin (below 0 p q) (below 0 q p) else disjoin (below 1 p q) (below 1 q p).

Definition is_zero (e : expr) : bool := match e with Const 0 => true | _ => false end.

(** That the condition [e] has the [wanted] truth value. *)
Fixpoint formula_of (wanted : bool) (e : expr) : formula :=
  let equal wanted a b :=
    if is_zero b then formula_of (negb wanted) a else equality wanted (polynomial_of a) (polynomial_of b) in
  let ordered gap a b :=
    if wanted then below gap (polynomial_of a) (polynomial_of b)
    else below (1 - gap) (polynomial_of b) (polynomial_of a) in
  match e with
  | Binary OEq a b => equal wanted a b
  | Binary ONe a b => equal (negb wanted) a b
  | Binary OLt a b => ordered 1 a b
  | Binary OLe a b => ordered 0 a b
  | Binary OBoth a b => (if wanted then conjoin else disjoin) (formula_of wanted a) (formula_of wanted b)
  | Binary OEither a b => (if wanted then disjoin else conjoin) (formula_of wanted a) (formula_of wanted b)
  | _ => equality (negb wanted) (polynomial_of e) []
  end.

Section Valuation.
  Variables (c : context) (r : register -> Z).

  Fixpoint satisfied (f : formula) : Prop :=
    match f with
    | Nonneg p => 0 <= total c r p
    | Conj f g => satisfied f /\ satisfied g
    | Disj f g => satisfied f \/ satisfied g
    end.

  Lemma decided_false f : decided f = Some false -> ~ satisfied f.
  Proof.
    destruct f as [[|[k [|? ?]] [|? ?]]| |]; try discriminate. intros [= negative%Z.leb_gt]. simpl. lia.
  Qed.

  Lemma decided_true f : decided f = Some true -> satisfied f.
  Proof.
    destruct f as [[|[k []] []]| |]; try easy. intros [= nonneg%Z.leb_le]. simpl. lia.
  Qed.

  Lemma conjoin_sound f g : satisfied f -> satisfied g -> satisfied (conjoin f g).
  Proof. unfold conjoin. now destruct (decided f) as [[]|], (decided g) as [[]|]. Qed.

  Lemma disjoin_sound f g : satisfied f \/ satisfied g -> satisfied (disjoin f g).
  Proof.
    generalize (decided_true f), (decided_false f), (decided_true g), (decided_false g). unfold disjoin.
    destruct (decided f) as [[]|], (decided g) as [[]|]; simpl; tauto.
  Qed.

  Lemma below_sound gap p q : total c r p + gap <= total c r q -> satisfied (below gap p q).
  Proof.
    intros ordered. apply tighten_nonneg. rewrite insert_total, add_multiple_total. cbn [product]. lia.
  Qed.

  Lemma equality_sound p q : satisfied (equality (total c r p =? total c r q) p q).
  Proof.
    destruct (Z.eqb_spec (total c r p) (total c r q)) as [|different]; cbn [equality].
    - apply conjoin_sound; apply below_sound; lia.
    - apply disjoin_sound. apply Z.lt_gt_cases in different as [|]; [left|right]; apply below_sound; lia.
  Qed.

  Lemma truth_b2z b : truth (Z.b2z b) = b.
  Proof. now destruct b. Qed.

  Lemma formula_of_sound e : satisfied (formula_of (truth (eval c r e)) e).
  Proof.
    assert (nonzero : forall a, satisfied (equality (negb (truth (eval c r a))) (polynomial_of a) [])).
    { intros a. unfold truth. rewrite negb_involutive, <- polynomial_of_total. apply (equality_sound _ []). }
    induction e as [| | | |op a left b right| | | |]; try apply nonzero.
    assert (equal : let same := eval c r a =? eval c r b in satisfied
      (if is_zero b then formula_of (negb same) a else equality same (polynomial_of a) (polynomial_of b))).
    { destruct (is_zero b) eqn:zero.
      - destruct b as [[]| | | | | | | |]; try discriminate. exact left.
      - rewrite <- !polynomial_of_total. apply equality_sound. }
    destruct op; try apply nonzero; cbn [eval apply_binary formula_of]; rewrite truth_b2z.
    - exact equal.
    - rewrite (negb_involutive (eval c r a =? eval c r b)). exact equal.
    - destruct (Z.ltb_spec (eval c r a) (eval c r b)); apply below_sound; rewrite !polynomial_of_total; lia.
    - destruct (Z.leb_spec (eval c r a) (eval c r b)); apply below_sound; rewrite !polynomial_of_total; lia.
    - destruct (truth (eval c r a)), (truth (eval c r b)); simpl; auto using conjoin_sound, disjoin_sound.
    - destruct (truth (eval c r a)), (truth (eval c r b)); simpl; auto using conjoin_sound, disjoin_sound.
  Qed.
End Valuation.
