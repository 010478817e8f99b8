(** Refuting a goal: steps that make it smaller, and then evidence for the arithmetic checker.
    Mirrored by [cuq_lsp/prove/refutation.py]. *)

From Coq Require Import ZArith Bool List Lia.
From Cuq Require Export Arith.Check Proof.Pairs.
Import ListNotations.
Local Open Scope Z_scope.

Inductive refutation :=
| Arithmetic (because : evidence)
(** Keeps the hypotheses whose bits are set, so that goals can share what follows. *)
| Keeping (bits : positive) (rest : refutation)
(** Drops the hypotheses that merge two paths, of which long kernels collect many. *)
| Unmerged (rest : refutation)
| Showing (claim : expr) (why rest : refutation)
(** Takes each [Select] on this test one way, and then the other. *)
| Splitting (test : expr) (yes no : refutation)
(** Goes through all values of an unknown, which a hypothesis puts below [count]. *)
| Trying (unknown : expr) (count : N) (rest : refutation)
(** Some hypothesis is plainly false. *)
| Evident.

Fixpoint keep (bits : positive) (g : list expr) : list expr :=
  match g, bits with
  | [], _ => []
  | h :: _, xH => [h]
  | h :: rest, xI bits => h :: keep bits rest
  | _ :: rest, xO bits => keep bits rest
  end.

Definition is_merge (e : expr) : bool := match e with Select _ _ _ => true | _ => false end.

(** Puts in what is known of unknowns and of tests, and computes what has become constant. *)
Fixpoint reduce (leaf : expr -> expr) (taken : expr -> option bool) (e : expr) : expr :=
  let next := reduce leaf taken in
  match e with
  | Var _ | Param _ | Special _ _ => leaf e
  | Binary op a b => match next a, next b with Const a, Const b => Const (apply_binary op a b) | a, b => Binary op a b end
  | Count what a => match next a with Const a => Const (apply_count what a) | a => Count what a end
  | Wrap bits signed a => match next a with Const a => Const (wrap bits signed a) | a => Wrap bits signed a end
  | Select test a b =>
      match taken test with
      | Some way => if way then next a else next b
      | None => match next test with Const v => if truth v then next a else next b | test => Select test (next a) (next b) end
      end
  | Const _ | Float _ _ _ _ => e
  end.

Definition taking (test : expr) (way : bool) : expr -> expr :=
  reduce (fun e => e) (fun other => if expr_eqb other test then Some way else None).

Definition instantiate (unknown : expr) (value : Z) : expr -> expr :=
  reduce (fun e => if expr_eqb e unknown then Const value else e) (fun _ => None).

Definition is_constant (value : Z) (e : expr) : bool := match e with Const v => v =? value | _ => false end.

Definition below (unknown : expr) (count : N) : expr :=
  Binary OBoth (Binary OLe (Const 0) unknown) (Binary OLt unknown (Const (Z.of_N count))).

Fixpoint refutes_goal (why : refutation) (g : list expr) : bool :=
  match why with
  | Arithmetic because => refutes g because
  | Keeping bits rest => refutes_goal rest (keep bits g)
  | Unmerged rest => refutes_goal rest (filter (fun h => negb (is_merge h)) g)
  | Showing claim why rest => refutes_goal why (negation claim :: g) && refutes_goal rest (claim :: g)
  | Splitting test yes no =>
      refutes_goal yes (test :: map (taking test true) g) && refutes_goal no (negation test :: map (taking test false) g)
  | Trying unknown count rest =>
      existsb (expr_eqb (below unknown count)) g &&
      N.peano_rect _ true (fun n all => refutes_goal rest (map (instantiate unknown (Z.of_N n)) g) && all) count
  | Evident => existsb (is_constant 0) g
  end.

Fixpoint all_refuted (goals : list (list expr)) (why : list refutation) : bool :=
  match goals, why with
  | [], [] => true
  | g :: goals, first :: rest => refutes_goal first g && all_refuted goals rest
  | _, _ => false
  end.

Lemma is_constant_eq value e : is_constant value e = true -> e = Const value.
Proof. destruct e; try discriminate. now intros ->%Z.eqb_eq. Qed.

Lemma keep_holds (P : expr -> Prop) g : Forall P g -> forall bits, Forall P (keep bits g).
Proof. induction 1; intros []; simpl; auto. Qed.

Lemma reduce_holds c v leaf taken g :
  (forall e, eval c v (leaf e) = eval c v e) -> (forall test way, taken test = Some way -> truth (eval c v test) = way) ->
  Forall (holds c v) g -> Forall (holds c v) (map (reduce leaf taken) g).
Proof.
  intros Leaf Taken. rewrite Forall_map. apply Forall_impl. intros e. unfold holds.
  enough (eval c v (reduce leaf taken e) = eval c v e) by congruence.
  induction e as [| | | | op a IHa b IHb | what a IHa | bits signed a IHa | test IHtest a IHa b IHb |]; cbn [reduce];
    auto; cbn [eval]; rewrite <- ?IHa, <- ?IHb.
  - now destruct (reduce _ _ a), (reduce _ _ b).
  - now destruct (reduce _ _ a).
  - now destruct (reduce _ _ a).
  - destruct (taken test) as [way|] eqn:Way; [rewrite (Taken _ _ Way); now destruct way|].
    rewrite <- IHtest. destruct (reduce _ _ test); try reflexivity. simpl. now destruct (truth _).
Qed.

Lemma taking_holds c v test way g :
  truth (eval c v test) = way -> Forall (holds c v) g -> Forall (holds c v) (map (taking test way) g).
Proof.
  intros Way. apply reduce_holds; [reflexivity|]. intros other way'.
  destruct (expr_eqb other test) eqn:Same; [apply expr_eqb_eq in Same|]; congruence.
Qed.

Lemma instantiate_holds c v unknown g :
  Forall (holds c v) g -> Forall (holds c v) (map (instantiate unknown (eval c v unknown)) g).
Proof.
  apply reduce_holds; [| discriminate]. intros e.
  destruct (expr_eqb e unknown) eqn:Same; [now apply expr_eqb_eq in Same as -> | reflexivity].
Qed.

Lemma all_below (test : N -> bool) count :
  N.peano_rect _ true (fun n all => test n && all) count = true -> forall n, (n < count)%N -> test n = true.
Proof.
  induction count as [| count IH] using N.peano_ind; [lia|]. rewrite N.peano_rect_succ. intros [Last Rest]%andb_prop n Below.
  destruct (N.eq_dec n count) as [->|]; [assumption | apply IH; [assumption | lia]].
Qed.

Lemma refutes_goal_sound why : forall g, refutes_goal why g = true -> contradictory g.
Proof.
  induction why as [because | bits rest IH | rest IH | claim why IHwhy rest IH | test yes IHyes no IHno
                   | unknown count rest IH |];
    cbn [refutes_goal]; intros g Refutes c v Holds.
  - exact (refutes_sound _ _ Refutes c v Holds).
  - now apply (IH _ Refutes c v), keep_holds.
  - apply (IH _ Refutes c v). revert Holds. apply incl_Forall, incl_filter.
  - apply andb_prop in Refutes as [Shown Rest]. apply (IHwhy _ Shown c v). constructor; [| assumption].
    apply holds_negation. intros Claim. apply (IH _ Rest c v). now constructor.
  - apply andb_prop in Refutes as [Yes No]. destruct (truth (eval c v test)) eqn:Test.
    + apply (IHyes _ Yes c v). constructor; [now apply truth_spec | now apply taking_holds].
    + apply (IHno _ No c v). constructor; [| now apply taking_holds]. apply holds_negation. intros Taken%truth_spec. congruence.
  - apply andb_prop in Refutes as [(range & Found & <-%expr_eqb_eq)%existsb_exists All].
    pose proof (proj1 (Forall_forall _ _) Holds _ Found) as Range. unfold below in Range.
    rewrite holds_both, holds_le, holds_lt in Range. cbn [eval] in Range.
    apply all_below with (n := Z.to_N (eval c v unknown)) in All; [| lia]. rewrite Z2N.id in All by lia.
    now apply (IH _ All c v), instantiate_holds.
  - apply existsb_exists in Refutes as (e & Found & ->%is_constant_eq). now apply (proj1 (Forall_forall _ _) Holds _ Found).
Qed.

Theorem all_refuted_sound goals : forall why, all_refuted goals why = true -> Forall contradictory goals.
Proof.
  induction goals as [| g goals IH]; [constructor|]. intros [| first rest]; [discriminate|].
  intros [Refuted%refutes_goal_sound Rest%IH]%andb_prop. now constructor.
Qed.
