(** Polynomials whose variables, the atoms, are the subterms that are not sums or products. *)

From Coq Require Import ZArith Bool List Lia.
From Cuq Require Export Arith.Terms.
Import ListNotations.
Local Open Scope Z_scope.

(** Neither list is sorted, but no monomial occurs twice and no coefficient is 0. *)
Notation monomial := (list expr).
Notation polynomial := (list (Z * monomial)).

Fixpoint without (atom : expr) (m : monomial) : option monomial :=
  match m with
  | [] => None
  | first :: rest => if expr_eqb atom first then Some rest else option_map (cons first) (without atom rest)
  end.

Fixpoint same_atoms (m n : monomial) : bool :=
  match m, n with
  | [], [] => true
  | [], _ => false
  | atom :: rest, _ => match without atom n with Some others => same_atoms rest others | None => false end
  end.

Fixpoint insert (k : Z) (m : monomial) (p : polynomial) : polynomial :=
  match p with
  | [] => if k =? 0 then [] else [(k, m)]
  | (j, n) :: rest =>
      if same_atoms m n then if k + j =? 0 then rest else (k + j, n) :: rest else (j, n) :: insert k m rest
  end.

(** [k * m * p + q] *)
Definition add_multiple (k : Z) (m : monomial) (p q : polynomial) : polynomial :=
  fold_right (fun term => insert (k * fst term) (m ++ snd term)) q p.

Definition multiply (p q : polynomial) : polynomial :=
  fold_right (fun term => add_multiple (fst term) (snd term) q) [] p.

Fixpoint polynomial_of (e : expr) : polynomial :=
  match e with
  | Const v => insert v [] []
  | Binary OAdd a b => add_multiple 1 [] (polynomial_of b) (polynomial_of a)
  | Binary OSub a b => add_multiple (-1) [] (polynomial_of b) (polynomial_of a)
  | Binary OMul a b => multiply (polynomial_of a) (polynomial_of b)
  | _ => [(1, [e])]
  end.

Definition is_constant (term : Z * monomial) : bool := match snd term with [] => true | _ => false end.

Definition constant_of (p : polynomial) : Z := fold_right Z.add 0 (map fst (filter is_constant p)).
Definition varying (p : polynomial) : polynomial := filter (fun term => negb (is_constant term)) p.
Definition content (p : polynomial) : Z := fold_right Z.gcd 0 (map fst p).
Definition divide (p : polynomial) (d : Z) : polynomial := map (fun term => (fst term / d, snd term)) p.

(** Over the integers, [2 * x - 1 >= 0] gives [x - 1 >= 0]. *)
Definition tighten (p : polynomial) : polynomial :=
  let d := content (varying p) in
  if 1 <? d then insert (constant_of p / d) [] (divide (varying p) d) else p.

Section Valuation.
  Variables (c : context) (r : register -> Z).

  Fixpoint product (m : monomial) : Z :=
    match m with [] => 1 | atom :: rest => eval c r atom * product rest end.

  Fixpoint total (p : polynomial) : Z :=
    match p with [] => 0 | term :: rest => fst term * product (snd term) + total rest end.

  Lemma without_product atom m : forall rest,
    without atom m = Some rest -> product m = eval c r atom * product rest.
  Proof.
    induction m as [|first m step]; simpl; [discriminate|]. intros rest.
    destruct (expr_eqb atom first) eqn:same.
    - apply expr_eqb_eq in same. congruence.
    - destruct (without atom m) as [others|]; [|discriminate].
      intros [= <-]. simpl. rewrite (step others) by reflexivity. ring.
  Qed.

  Lemma same_atoms_product m : forall n, same_atoms m n = true -> product m = product n.
  Proof.
    induction m as [|atom m step]; intros n; simpl; [now destruct n|].
    destruct (without atom n) as [others|] eqn:removed; [|discriminate].
    intros ->%step. symmetry. now apply without_product.
  Qed.

  Lemma product_app m n : product (m ++ n) = product m * product n.
  Proof. induction m as [|atom m step]; cbn [product app]; [|rewrite step]; ring. Qed.

  Lemma insert_total k m p : total (insert k m p) = k * product m + total p.
  Proof.
    induction p as [|[j n] p step]; simpl.
    - destruct (Z.eqb_spec k 0); now subst.
    - destruct (same_atoms m n) eqn:same; [|simpl; lia].
      rewrite (same_atoms_product _ _ same). destruct (Z.eqb_spec (k + j) 0); simpl; nia.
  Qed.

  Lemma add_multiple_total k m p q : total (add_multiple k m p q) = k * product m * total p + total q.
  Proof.
    unfold add_multiple.
    induction p as [|term p step]; cbn [fold_right total]; [|rewrite insert_total, product_app, step]; ring.
  Qed.

  Lemma multiply_total p q : total (multiply p q) = total p * total q.
  Proof. induction p as [|term p step]; simpl; [|rewrite add_multiple_total, step]; ring. Qed.

  Lemma polynomial_of_total e : total (polynomial_of e) = eval c r e.
  Proof.
    assert (atom : forall a, total [(1, [a])] = eval c r a) by (intros; cbn [total product fst snd]; ring).
    induction e as [v| | | |op a left b right| | | |]; try apply atom.
    - cbn [polynomial_of]. rewrite insert_total. simpl. ring.
    - destruct op; try apply atom; cbn [polynomial_of eval apply_binary];
        rewrite ?add_multiple_total, ?multiply_total, left, right; cbn [product]; ring.
  Qed.

  Lemma total_parts p : total p = total (varying p) + constant_of p.
  Proof. unfold constant_of. induction p as [|[k [|atom m]] p step]; simpl; lia. Qed.

  Lemma divide_total p d : d <> 0 -> (d | content p) -> total p = d * total (divide p d).
  Proof.
    intros nonzero. induction p as [|[k m] p step]; simpl; [lia|].
    intros [[j factor] others]%Z.gcd_divide_iff. simpl in factor.
    rewrite factor, Z.div_mul, (step others) by assumption. ring.
  Qed.

  Lemma tighten_nonneg p : 0 <= total p -> 0 <= total (tighten p).
  Proof.
    unfold tighten. set (d := content (varying p)). destruct (Z.ltb_spec 1 d); [|trivial].
    rewrite (total_parts p), insert_total, (divide_total (varying p) d) by (lia || reflexivity).
    intros nonneg. cbn [product]. rewrite Z.mul_1_r, <- Z.div_add by lia. apply Z.div_pos; lia.
  Qed.
End Valuation.
