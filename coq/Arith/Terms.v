(** Expressions as logical terms: comparing them, taking them apart, and expanding definitions. *)

From Coq Require Import ZArith Bool List.
From Cuq Require Export Kernel.Expression.
Import ListNotations.
Local Open Scope Z_scope.

Scheme Equality for geometry.
Scheme Equality for axis.
Scheme Equality for binary_op.
Scheme Equality for bit_count.
Scheme Equality for float_op.

(** Unlike [&&], this skips its right side under [vm_compute]. *)
Local Notation "a &&& b" := (if a then b else false) (at level 40, left associativity).

Fixpoint expr_eqb (e f : expr) : bool :=
  match e, f with
  | Const v, Const w => v =? w
  | Var x, Var y => Pos.eqb x y
  | Param i, Param j => Nat.eqb i j
  | Special g a, Special h b => geometry_beq g h &&& axis_beq a b
  | Binary op a b, Binary op' a' b' => binary_op_beq op op' &&& expr_eqb a a' &&& expr_eqb b b'
  | Count what a, Count what' a' => bit_count_beq what what' &&& expr_eqb a a'
  | Wrap bits signed a, Wrap bits' signed' a' => (bits =? bits') &&& eqb signed signed' &&& expr_eqb a a'
  | Select c a b, Select c' a' b' => expr_eqb c c' &&& expr_eqb a a' &&& expr_eqb b b'
  | Float op bits a b, Float op' bits' a' b' =>
      float_op_beq op op' &&& (bits =? bits') &&& expr_eqb a a' &&& expr_eqb b b'
  | _, _ => false
  end.

Lemma expr_eqb_eq e : forall f, expr_eqb e f = true -> e = f.
Proof.
  induction e; intros []; simpl; try discriminate; intros same;
    repeat match goal with H : _ &&& _ = true |- _ => apply andb_prop in H; destruct H end;
    f_equal;
    auto using internal_geometry_dec_bl, internal_axis_dec_bl, internal_binary_op_dec_bl,
      internal_bit_count_dec_bl, internal_float_op_dec_bl, eqb_prop;
    first [now apply Z.eqb_eq | now apply Pos.eqb_eq | now apply Nat.eqb_eq].
Qed.

Definition is_unknown (e : expr) : bool :=
  match e with Var _ | Param _ | Special _ _ => true | _ => false end.

(** Every subterm, a parent before its operands, in front of [rest]. *)
Fixpoint subterms (e : expr) (rest : list expr) : list expr :=
  e :: match e with
       | Binary _ a b | Float _ _ a b => subterms a (subterms b rest)
       | Count _ a | Wrap _ _ a => subterms a rest
       | Select c a b => subterms c (subterms a (subterms b rest))
       | _ => rest
       end.

Fixpoint conjuncts (e : expr) (rest : list expr) : list expr :=
  match e with
  | Binary OBoth a b => conjuncts a (conjuncts b rest)
  | _ => e :: rest
  end.

Definition definitions := list (expr * expr).

Fixpoint expand (known : definitions) (e : expr) : expr :=
  match e with
  | Const _ => e
  | Binary op a b => Binary op (expand known a) (expand known b)
  | Count what a => Count what (expand known a)
  | Wrap bits signed a => Wrap bits signed (expand known a)
  | Select c a b => Select (expand known c) (expand known a) (expand known b)
  | Float op bits a b => Float op bits (expand known a) (expand known b)
  | _ => match find (fun entry => expr_eqb (fst entry) e) known with Some entry => snd entry | None => e end
  end.

(** Solves an equation for the unknown that one of its sides expands to. *)
Definition define (for_left : bool) (equation : expr) (known : definitions) : definitions :=
  match equation with
  | Binary OEq a b =>
      let entry := if for_left then (expand known a, expand known b) else (expand known b, expand known a) in
      entry :: map (fun old => (fst old, expand [entry] (snd old))) known
  | _ => known
  end.

Lemma truth_spec v : truth v = true <-> v <> 0.
Proof. unfold truth. now rewrite negb_true_iff, Z.eqb_neq. Qed.

Lemma b2z_nonzero b : Z.b2z b <> 0 <-> b = true.
Proof. now destruct b. Qed.

Section Valuation.
  Variables (c : context) (r : register -> Z).

  Lemma holds_both a b : holds c r (Binary OBoth a b) <-> holds c r a /\ holds c r b.
  Proof. unfold holds; simpl. now rewrite b2z_nonzero, andb_true_iff, !truth_spec. Qed.

  Lemma holds_either a b : holds c r (Binary OEither a b) <-> holds c r a \/ holds c r b.
  Proof. unfold holds; simpl. now rewrite b2z_nonzero, orb_true_iff, !truth_spec. Qed.

  Lemma holds_eq a b : holds c r (Binary OEq a b) <-> eval c r a = eval c r b.
  Proof. unfold holds; simpl. now rewrite b2z_nonzero, Z.eqb_eq. Qed.

  Lemma holds_ne a b : holds c r (Binary ONe a b) <-> eval c r a <> eval c r b.
  Proof. unfold holds; simpl. now rewrite b2z_nonzero, negb_true_iff, Z.eqb_neq. Qed.

  Lemma holds_lt a b : holds c r (Binary OLt a b) <-> eval c r a < eval c r b.
  Proof. unfold holds; simpl. now rewrite b2z_nonzero, Z.ltb_lt. Qed.

  Lemma holds_le a b : holds c r (Binary OLe a b) <-> eval c r a <= eval c r b.
  Proof. unfold holds; simpl. now rewrite b2z_nonzero, Z.leb_le. Qed.

  Lemma conjuncts_hold e : forall rest,
    holds c r e -> Forall (holds c r) rest -> Forall (holds c r) (conjuncts e rest).
  Proof.
    induction e as [| | | |op a left b right| | | |]; intros rest whole others; try now constructor.
    destruct op; try now constructor. apply holds_both in whole as [? ?]. simpl; auto.
  Qed.

  Definition respected : definitions -> Prop :=
    Forall (fun entry => eval c r (fst entry) = eval c r (snd entry)).

  Lemma expand_value known e : respected known -> eval c r (expand known e) = eval c r e.
  Proof.
    intros sound.
    assert (lookup : forall leaf,
      eval c r match find (fun entry => expr_eqb (fst entry) leaf) known with
               | Some entry => snd entry | None => leaf end = eval c r leaf).
    { intros leaf. destruct (find _ known) as [entry|] eqn:found; [|reflexivity].
      apply find_some in found as [member <-%expr_eqb_eq].
      symmetry. exact (proj1 (Forall_forall _ _) sound entry member). }
    induction e; try apply lookup; simpl;
      repeat match goal with H : eval _ _ _ = _ |- _ => rewrite H end; reflexivity.
  Qed.

  Lemma define_respected side e known : respected known -> holds c r e -> respected (define side e known).
  Proof.
    intros sound equal. destruct e as [| | | |[] a b| | | |]; try assumption.
    apply holds_eq in equal. cbn [define]. set (entry := if side then _ else _).
    assert (new : respected [entry]) by (repeat constructor; destruct side; simpl; now rewrite !expand_value).
    constructor; [now apply Forall_inv in new|]. apply Forall_map. revert sound. apply Forall_impl.
    intros old. cbn [fst snd]. now rewrite expand_value.
  Qed.
End Valuation.
