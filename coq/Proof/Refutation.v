(** Refuting a goal: steps that make it smaller, and then evidence for the arithmetic checker.
    Mirrored by [cuq_lsp/prove/phases/refutation.py]. *)

From Coq Require Import ZArith Bool List Lia.
From Cuq Require Export Arith.Check Proof.Pairs.
From Cuq Require Proof.Tables.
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
(** Adds that dividing by a product is dividing by one factor and then by the other. *)
| Regrouping (number product first second : expr) (rest : refutation)
(** Adds what the tables of two functions show. *)
| Tabulating (shared : nat) (f g : Tables.tabulated) (rest : refutation)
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

(** Takes each [Select] on [test] one way, and computes what has become constant. *)
Fixpoint taking (test : expr) (way : bool) (e : expr) : expr :=
  let next := taking test way in
  match e with
  | Binary op a b =>
      match next a, next b with Const a, Const b => Const (apply_binary op a b) | a, b => Binary op a b end
  | Count what a => match next a with Const a => Const (apply_count what a) | a => Count what a end
  | Wrap bits signed a => match next a with Const a => Const (wrap bits signed a) | a => Wrap bits signed a end
  | Select other a b =>
      if expr_eqb other test then (if way then next a else next b)
      else match next other with
           | Const v => if truth v then next a else next b
           | other => Select other (next a) (next b)
           end
  | _ => e
  end.

Definition is_constant (value : Z) (e : expr) : bool := match e with Const v => v =? value | _ => false end.

Definition regrouped (number product first second : expr) : expr :=
  let factors := [Binary OLt (Const 0) first; Binary OLt (Const 0) second;
                  Binary OEq product (Binary OMul first second)] in
  let quotient := Binary ODiv number first in
  let remainder := Binary OMod number product in
  Binary OEither (negation (conjunction factors))
    (conjunction [Binary OEq (Binary ODiv number product) (Binary ODiv quotient second);
                  Binary OEq (Binary ODiv remainder first) (Binary OMod quotient second);
                  Binary OEq (Binary OMod remainder first) (Binary OMod number first)]).

Fixpoint refutes_goal (why : refutation) (g : list expr) : bool :=
  match why with
  | Arithmetic because => refutes g because
  | Keeping bits rest => refutes_goal rest (keep bits g)
  | Unmerged rest => refutes_goal rest (filter (fun h => negb (is_merge h)) g)
  | Showing claim why rest => refutes_goal why (negation claim :: g) && refutes_goal rest (claim :: g)
  | Splitting test yes no =>
      refutes_goal yes (test :: map (taking test true) g) &&
        refutes_goal no (negation test :: map (taking test false) g)
  | Regrouping number product first second rest =>
    refutes_goal rest (regrouped number product first second :: g)
  | Tabulating shared f h rest => Tables.tables_agree shared f h && refutes_goal rest (Tables.table_law shared f h :: g)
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

Lemma taking_holds c v test way g :
  truth (eval c v test) = way -> Forall (holds c v) g -> Forall (holds c v) (map (taking test way) g).
Proof.
  intros Way. rewrite Forall_map. apply Forall_impl. intros e. unfold holds.
  enough (eval c v (taking test way e) = eval c v e) by congruence.
  induction e as [| | | | op a IHa b IHb | what a IHa | bits signed a IHa | other IHother a IHa b IHb |];
    cbn [taking]; auto; cbn [eval]; rewrite <- ?IHa, <- ?IHb.
  - now destruct (taking _ _ a), (taking _ _ b).
  - now destruct (taking _ _ a).
  - now destruct (taking _ _ a).
  - destruct (expr_eqb other test) eqn:Same; [apply expr_eqb_eq in Same as ->; rewrite Way; now destruct way|].
    rewrite <- IHother. destruct (taking _ _ other) as [value| | | | | | | |]; try reflexivity.
    cbn [eval]. destruct (truth value); reflexivity.
Qed.

Lemma regrouped_holds c v number product first second : holds c v (regrouped number product first second).
Proof.
  apply holds_either. rewrite holds_negation, !holds_conjunction, !Forall_cons_iff, !holds_lt, !holds_eq.
  cbn [eval apply_binary]. set (n := eval c v number). set (a := eval c v first). set (b := eval c v second).
  destruct (Z_lt_dec 0 a), (Z_lt_dec 0 b), (Z.eq_dec (eval c v product) (a * b)) as [->|]; try tauto. right.
  rewrite Z.rem_mul_r, (Z.mul_comm a (_ mod b)), Z.div_add, Z.mod_add, Z.mod_mod, Z.div_div by lia.
  rewrite (Z.div_small (n mod a)) by now apply Z.mod_pos_bound. auto.
Qed.

Lemma refutes_goal_sound why : forall g, refutes_goal why g = true -> contradictory g.
Proof.
  induction why as [because | bits rest IH | rest IH | claim why IHwhy rest IH | test yes IHyes no IHno
                  | number product first second rest IH | shared f h rest IH |];
    cbn [refutes_goal]; intros g Refutes c v Holds.
  - exact (refutes_sound _ _ Refutes c v Holds).
  - now apply (IH _ Refutes c v), keep_holds.
  - apply (IH _ Refutes c v). revert Holds. apply incl_Forall, incl_filter.
  - apply andb_prop in Refutes as [Shown Rest]. apply (IHwhy _ Shown c v). constructor; [| assumption].
    apply holds_negation. intros Claim. apply (IH _ Rest c v). now constructor.
  - apply andb_prop in Refutes as [Yes No]. destruct (truth (eval c v test)) eqn:Test.
    + apply (IHyes _ Yes c v). constructor; [now apply truth_spec | now apply taking_holds].
    + apply (IHno _ No c v). constructor; [| now apply taking_holds]. apply holds_negation.
      intros Taken%truth_spec. congruence.
  - apply (IH _ Refutes c v). auto using regrouped_holds.
  - apply andb_prop in Refutes as [Agree Rest]. apply (IH _ Rest c v). auto using Tables.table_law_holds.
  - apply existsb_exists in Refutes as (e & Found & ->%is_constant_eq).
    now apply (proj1 (Forall_forall _ _) Holds _ Found).
Qed.

Theorem all_refuted_sound goals : forall why, all_refuted goals why = true -> Forall contradictory goals.
Proof.
  induction goals as [| g goals IH]; [constructor|]. intros [| first rest]; [discriminate|].
  intros [Refuted%refutes_goal_sound Rest%IH]%andb_prop. now constructor.
Qed.
