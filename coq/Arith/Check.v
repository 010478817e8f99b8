(** A verified checker for the claim that some conditions cannot all hold.

    It expands the equations that the evidence names, adds instances of lemmas, and follows a tree of
    case splits whose leaves sum inequalities to a negative number. *)

From Coq Require Import ZArith Bool List Lia.
From Cuq Require Export Arith.Terms.
From Cuq Require Import Arith.Formula Arith.Evidence Arith.Lemmas.
Import ListNotations.
Local Open Scope Z_scope.

Definition evidence : Type := Evidence.evidence.

Definition contradictory (hypotheses : list expr) : Prop := forall c r, ~ Forall (holds c r) hypotheses.

Module Steps.
  Definition entry {A} (default : A) (items : list A) (position : Z) : A :=
    nth (Z.to_nat position) items default.

  Fixpoint select (hypotheses : list expr) (chosen : positions) : list expr :=
    match chosen with
    | Done => []
    | At position rest => entry (Const 1) hypotheses position :: select hypotheses rest
    end.

  Fixpoint solve (hypotheses : list expr) (chosen : equations) (known : definitions) : definitions :=
    match chosen with
    | Solved => known
    | ForLeft position rest => solve hypotheses rest (define true (entry (Const 1) hypotheses position) known)
    | ForRight position rest => solve hypotheses rest (define false (entry (Const 1) hypotheses position) known)
    end.

  Fixpoint resolve (table : list expr) (t : term) : expr :=
    match t with
    | Subterm position => entry (Const 0) table position
    | Number value => Const value
    | Apply op a b => Binary op (resolve table a) (resolve table b)
    | Counted what a => Count what (resolve table a)
    end.

  Fixpoint resolve_all (table : list expr) (ts : terms) : list expr :=
    match ts with End => [] | With t rest => resolve table t :: resolve_all table rest end.

  Fixpoint statements (table : list expr) (wanted : lemmas) : list expr :=
    match wanted with
    | NoMore => []
    | Use name operands rest => statement name (resolve_all table operands) :: statements table rest
    end.

  Fixpoint assume (f : formula) (facts : list formula) : list formula :=
    match f with Conj g h => assume g (assume h facts) | _ => f :: facts end.

  Definition inequality (facts : list formula) (position : Z) : polynomial :=
    match entry (Nonneg []) facts position with Nonneg p => p | _ => [] end.

  Fixpoint add_up (facts : list formula) (s : sum) : polynomial :=
    match s with
    | Zero => []
    | Plus weight fact rest => add_multiple (Z.abs weight) [] (inequality facts fact) (add_up facts rest)
    end.

  Fixpoint closes (facts : list formula) (proof : refutation) : bool :=
    match proof with
    | Absurd s => match decided (Nonneg (add_up facts s)) with Some false => true | _ => false end
    | Derive s next => closes (Nonneg (tighten (add_up facts s)) :: facts) next
    | Cases position first second =>
        match entry (Nonneg []) facts position with
        | Disj f g => closes (assume f facts) first && closes (assume g facts) second
        | _ => false
        end
    | Splinter position tight slack =>
        let p := inequality facts position in
        closes (below 0 p [] :: facts) tight && closes (below 1 [] p :: facts) slack
    end.

  Lemma entry_sound {A} (P : A -> Prop) default items position :
    P default -> Forall P items -> P (entry default items position).
  Proof.
    intros fallback all. unfold entry.
    destruct (nth_in_or_default (Z.to_nat position) items default) as [member | ->]; [|assumption].
    exact (proj1 (Forall_forall _ _) all _ member).
  Qed.

  Section Valuation.
    Variables (c : context) (r : register -> Z).

    Lemma select_sound hypotheses chosen :
      Forall (holds c r) hypotheses -> Forall (holds c r) (select hypotheses chosen).
    Proof. intros all. induction chosen; constructor; [now apply entry_sound|assumption]. Qed.

    Lemma solve_sound hypotheses chosen : Forall (holds c r) hypotheses ->
      forall known, respected c r known -> respected c r (solve hypotheses chosen known).
    Proof.
      intros all. assert (each : forall position, holds c r (entry (Const 1) hypotheses position)) by now intros;
        apply entry_sound.
      induction chosen; simpl; auto using define_respected.
    Qed.

    Lemma statements_sound table wanted : Forall (holds c r) (statements table wanted).
    Proof. induction wanted; constructor; [apply statement_sound|assumption]. Qed.

    Lemma assume_sound f : forall facts,
      satisfied c r f -> Forall (satisfied c r) facts -> Forall (satisfied c r) (assume f facts).
    Proof. induction f; intros facts new old; [now constructor|destruct new; simpl; auto|now constructor]. Qed.

    Lemma fact_sound facts position :
      Forall (satisfied c r) facts -> satisfied c r (entry (Nonneg []) facts position).
    Proof. now apply entry_sound. Qed.

    Lemma add_up_sound facts s : Forall (satisfied c r) facts -> 0 <= total c r (add_up facts s).
    Proof.
      intros all. induction s as [|weight fact rest step]; [reflexivity|].
      cbn [add_up]. rewrite add_multiple_total. generalize (fact_sound facts fact all). unfold inequality.
      destruct (entry _ facts fact); cbn [satisfied total product]; nia.
    Qed.

    Lemma closes_sound proof : forall facts, closes facts proof = true -> ~ Forall (satisfied c r) facts.
    Proof.
      induction proof as [s|s next step|position first left second right|position tight left slack right];
        intros facts closed all; cbn [closes] in closed.
      - destruct (decided _) as [[]|] eqn:verdict; try discriminate.
        apply (decided_false c r _ verdict). now apply add_up_sound.
      - apply (step _ closed). constructor; [|assumption]. now apply tighten_nonneg, add_up_sound.
      - generalize (fact_sound facts position all). destruct (entry _ facts position); try discriminate.
        apply andb_prop in closed as [one%left other%right]. intros [|]; auto using assume_sound.
      - apply andb_prop in closed as [one%left other%right].
        destruct (Z.le_gt_cases (total c r (inequality facts position)) 0); [apply one|apply other];
          constructor; try assumption; apply below_sound; simpl; lia.
    Qed.
  End Valuation.
End Steps.

Import Steps.

Definition refutes (hypotheses : list expr) (why : evidence) : bool :=
  let all := fold_right conjuncts [] hypotheses in
  let known := solve all (solved why) [] in
  let core := map (expand known) (select all (used why)) in
  let conditions := core ++ statements (fold_right subterms [] core) (instances why) in
  closes (fold_right (fun e => assume (formula_of true e)) [] conditions) (steps why).

Fixpoint refutes_all (goals : list (list expr)) (why : list evidence) : bool :=
  match goals, why with
  | [], _ => true
  | goal :: others, first :: rest => refutes goal first && refutes_all others rest
  | _, [] => false
  end.

Theorem refutes_sound hypotheses why : refutes hypotheses why = true -> contradictory hypotheses.
Proof.
  unfold refutes. intros closed c r given. apply (closes_sound c r _ _ closed). clear closed.
  set (all := fold_right conjuncts [] hypotheses).
  assert (all_hold : Forall (holds c r) all) by (subst all; induction given; simpl; auto using conjuncts_hold).
  set (known := solve _ _ _).
  assert (known_hold : respected c r known) by (apply solve_sound; [assumption|constructor]).
  set (conditions := _ ++ _).
  assert (conditions_hold : Forall (holds c r) conditions).
  { apply Forall_app. split; [|apply statements_sound]. apply Forall_map.
    eapply Forall_impl; [|apply select_sound, all_hold]. intros e. unfold holds. now rewrite expand_value. }
  induction conditions_hold as [|e rest true_%truth_spec _ step]; simpl; [constructor|].
  apply assume_sound; [|assumption]. rewrite <- true_. apply formula_of_sound.
Qed.

Theorem refutes_all_sound goals : forall why, refutes_all goals why = true -> Forall contradictory goals.
Proof.
  induction goals as [|goal others step]; [constructor|]. intros [|first rest]; [discriminate|].
  intros [one%refutes_sound all%step]%andb_prop. now constructor.
Qed.
