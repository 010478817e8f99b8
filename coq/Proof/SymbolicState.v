(** What is known of a thread at one point of its program: a term for each followed register, and
    facts. In both, [Var] is a logical variable. Mirrored by [cuq_lsp/prove/phases/symbolic_state.py]. *)

From Coq Require Import ZArith Bool List FMapPositive Lia.
From Cuq Require Export Kernel.Expression Arith.Terms.
Import ListNotations.
Local Open Scope Z_scope.

(** Register [x] has the key [x~0], and ghost [g] the key [g~1]. *)
Definition key := positive.
Definition terms := PositiveMap.t expr.

(** Variables from [unused] on occur nowhere. The latest fact comes first. *)
Record symbolic_state := SymbolicState { unused : positive; known : terms; facts : list expr }.

Definition negation (e : expr) : expr := Binary OEq e (Const 0).

Fixpoint conjunction (l : list expr) : expr :=
  match l with [] => Const 1 | [e] => e | e :: rest => Binary OBoth e (conjunction rest) end.

(** [None] if [e] mentions a variable that [look] does not know. *)
Fixpoint substitute (look : positive -> option expr) (e : expr) : option expr :=
  let two (build : expr -> expr -> expr) a b :=
    match a, b with Some a, Some b => Some (build a b) | _, _ => None end in
  match e with
  | Var x => look x
  | Const _ | Param _ | Special _ _ => Some e
  | Binary op a b => two (Binary op) (substitute look a) (substitute look b)
  | Count what a => option_map (Count what) (substitute look a)
  | Wrap bits signed a => option_map (Wrap bits signed) (substitute look a)
  | Select test a b =>
      match substitute look test with
      | Some test => two (Select test) (substitute look a) (substitute look b)
      | None => None
      end
  | Float op bits a b => two (Float op bits) (substitute look a) (substitute look b)
  end.

(** The term for an expression of the program. *)
Definition term_of (now : terms) : expr -> option expr :=
  substitute (fun x => PositiveMap.find x~0%positive now).

Definition learn (fact : option expr) (K : symbolic_state) : symbolic_state :=
  match fact with Some f => SymbolicState (unused K) (known K) (f :: facts K) | None => K end.

Definition reserve (K : symbolic_state) : symbolic_state := SymbolicState (Pos.succ (unused K)) (known K) (facts K).

Definition with_term (k : key) (e : expr) (K : symbolic_state) : symbolic_state :=
  SymbolicState (unused K) (PositiveMap.add k e (known K)) (facts K).

Definition is_small (e : expr) : bool := (length (subterms e []) <=? 100)%nat.

(** A large term gets a name, so that terms cannot double at each statement. *)
Definition bind (K : symbolic_state) (change : key * option expr) : symbolic_state :=
  let name := Var (unused K) in
  let named := with_term (fst change) name (reserve K) in
  match snd change with
  | Some e => if is_small e then with_term (fst change) e K else learn (Some (Binary OEq name e)) named
  | None => named
  end.

Definition assign (x : register) (value : option expr) (K : symbolic_state) : symbolic_state :=
  if PositiveMap.mem x~0%positive (known K) then bind K (x~0%positive, value) else K.

Inductive revision := Keep | Become (value : option expr).

(** Changes all keys at once. *)
Definition revise (how : key -> expr -> revision) (K : symbolic_state) : symbolic_state :=
  let change '(k, e) := match how k e with Keep => [] | Become value => [(k, value)] end in
  fold_left bind (flat_map change (PositiveMap.elements (known K))) K.

(** Splits off what two lists of facts, the oldest first, begin with. *)
Fixpoint fork (shared a b : list expr) : list expr * list expr * list expr :=
  match a, b with
  | x :: a', y :: b' => if expr_eqb x y then fork (x :: shared) a' b' else (shared, a, b)
  | _, _ => (shared, a, b)
  end.

(** The branch condition, if the paths parted at one. *)
Definition parting (a b : list expr) : option expr :=
  match a, b with
  | x :: _, y :: _ => if expr_eqb y (negation x) || expr_eqb x (negation y) then Some x else None
  | _, _ => None
  end.

Definition either_path (test : expr) (a b : list expr) : option expr :=
  match a, b with [], [] => None | _, _ => Some (Select test (conjunction a) (conjunction b)) end.

Definition choose (test : expr) (other : terms) (k : key) (e : expr) : revision :=
  match PositiveMap.find k other with
  | Some e' => if expr_eqb e e' then Keep else Become (Some (Select test e e'))
  | None => Become None
  end.

(** Holds wherever [A] or [B] does. *)
Definition merge (A B : symbolic_state) : symbolic_state :=
  let '(shared, a, b) := fork [] (rev_append (facts A) []) (rev_append (facts B) []) in
  let name := Pos.max (unused A) (unused B) in
  let '(test, a, b) := match parting a b with Some test => (test, tl a, tl b) | None => (Var name, a, b) end in
  revise (choose test (known B)) (learn (either_path test a b) (SymbolicState (Pos.succ name) (known A) shared)).

(** * Meaning *)

Definition valuation := positive -> Z.
Definition store := key -> Z.

Definition agree (n : positive) (v w : valuation) : Prop := forall x, (x < n)%positive -> v x = w x.

Definition extend (v : valuation) (x : positive) (value : Z) : valuation :=
  fun y => if Pos.eqb y x then value else v y.

Lemma agree_refl n v : agree n v v.
Proof. now intros x _. Qed.

Lemma agree_trans n m u v w : (n <= m)%positive -> agree n u v -> agree m v w -> agree n u w.
Proof. intros Le First Second x Below. rewrite First, Second by lia. reflexivity. Qed.

Lemma agree_extend n x v value : (n <= x)%positive -> agree n v (extend v x value).
Proof. intros Le y Below. unfold extend. destruct (Pos.eqb_spec y x); [lia | reflexivity]. Qed.

Lemma truth_b2z b : truth (Z.b2z b) = b.
Proof. now destruct b. Qed.

Section Meaning.
  Variable c : context.

  Lemma holds_negation v e : holds c v (negation e) <-> ~ holds c v e.
  Proof. unfold holds. simpl. rewrite b2z_nonzero, Z.eqb_eq. lia. Qed.

  Lemma holds_conjunction v l : holds c v (conjunction l) <-> Forall (holds c v) l.
  Proof.
    induction l as [| e [| f rest] IH].
    - split; [constructor | discriminate].
    - split; [auto | now inversion 1].
    - rewrite Forall_cons_iff, <- IH. unfold holds.
      change (conjunction (e :: f :: rest)) with (Binary OBoth e (conjunction (f :: rest))).
      cbn [eval apply_binary]. now rewrite b2z_nonzero, andb_true_iff, !truth_spec.
  Qed.

  Lemma substitute_eval look v r :
    (forall x t, look x = Some t -> eval c v t = r x) ->
    forall e t, substitute look e = Some t -> eval c v t = eval c r e.
  Proof.
    intros Look. induction e; simpl; intros t E; auto;
      repeat match type of E with context [substitute look ?a] => destruct (substitute look a);
        try discriminate end;
      injection E as <-; simpl;
      repeat match goal with IH : forall t, Some _ = Some t -> _ |- _ => rewrite (IH _ eq_refl); clear IH end;
      reflexivity.
  Qed.

  Definition denotes (v : valuation) (now : terms) (s : store) : Prop :=
    forall k e, PositiveMap.find k now = Some e -> eval c v e = s k.

  (** [P] holds whatever values the variables from [n] on get later. *)
  Definition settled (n : positive) (v : valuation) (P : valuation -> Prop) : Prop :=
    forall w, agree n v w -> P w.

  Definition true_of (K : symbolic_state) (s : store) (v : valuation) : Prop :=
    Forall (holds c v) (facts K) /\ denotes v (known K) s.

  Definition matches (v : valuation) (K : symbolic_state) (s : store) : Prop := settled (unused K) v (true_of K s).

  (** [K] is true of [s], without changing the variables below [n]. *)
  Definition explains (n : positive) (v : valuation) (K : symbolic_state) (s : store) : Prop :=
    exists w, (n <= unused K)%positive /\ agree n v w /\ matches w K s.

  Lemma settled_later n m v w P : (n <= m)%positive -> agree n v w -> settled n v P -> settled m w P.
  Proof. intros Le Agree H u Later. eauto using agree_trans. Qed.

  Lemma explains_now v K s : matches v K s -> explains (unused K) v K s.
  Proof. exists v. repeat split; auto using agree_refl, Pos.le_refl; now apply H. Qed.

  Lemma explains_trans n m v w K s : (n <= m)%positive -> agree n v w -> explains m w K s -> explains n v K s.
  Proof. intros Le Agree (u & Le' & Agree' & H). exists u. split; [lia | eauto using agree_trans]. Qed.

  Lemma explains_then n v K s K' s' :
    explains n v K s -> (forall w, matches w K s -> explains (unused K) w K' s') -> explains n v K' s'.
  Proof. intros (w & Le & Agree & H) Next. eauto using explains_trans. Qed.

  Lemma learn_sound v K s fact :
    matches v K s -> (forall f w, fact = Some f -> agree (unused K) v w -> holds c w f) ->
      matches v (learn fact K) s.
  Proof.
    destruct fact as [f|]; [| auto]. intros H Fact w Agree. destruct (H w Agree).
    split; [constructor|]; auto.
  Qed.

  Lemma unused_learn fact K : unused (learn fact K) = unused K.
  Proof. now destruct fact. Qed.

  (** While [changes] are under way, the terms that they will replace mean nothing. *)
  Definition pending (changes : list (key * option expr)) (K : symbolic_state) (s : store) (v : valuation) : Prop :=
    Forall (holds c v) (facts K) /\
    (forall k e, In (k, Some e) changes -> eval c v e = s k) /\
    (forall k e, PositiveMap.find k (known K) = Some e -> In k (map fst changes) \/ eval c v e = s k).

  Lemma bind_sound change rest v K s :
    settled (unused K) v (pending (change :: rest) K s) ->
    exists w, (unused K <= unused (bind K change))%positive /\ agree (unused K) v w /\
      settled (unused (bind K change)) w (pending rest (bind K change) s).
  Proof.
    destruct change as [k value]. intros H.
    assert (Bound : forall w t n, agree (unused K) v w -> eval c w t = s k ->
      pending rest (SymbolicState n (PositiveMap.add k t (known K)) (facts K)) s w).
    { intros w t n Agree Right. destruct (H w Agree) as (Facts & Changes & Old).
      repeat split; simpl; auto using in_cons. intros k' e. destruct (Pos.eq_dec k' k) as [->|Other].
      - rewrite PositiveMap.gss. intros [= <-]. auto.
      - rewrite PositiveMap.gso by assumption. intros Found.
        destruct (Old _ _ Found) as [[E|]|]; auto. simpl in E. congruence. }
    pose (named := extend v (unused K) (s k)).
    assert (Extends : agree (unused K) v named) by apply agree_extend, Pos.le_refl.
    assert (Named : forall w, agree (Pos.succ (unused K)) named w -> agree (unused K) v w /\
      w (unused K) = s k).
    { intros w Agree. split; [eapply agree_trans; eauto; lia|].
      rewrite <- Agree by lia. unfold named, extend. now rewrite Pos.eqb_refl. }
    unfold bind. destruct value as [e|]; simpl; [destruct (is_small e)|].
    - exists v. repeat apply conj; simpl; auto using agree_refl, Pos.le_refl.
      intros w Agree. apply Bound; [| apply (H w)]; simpl; auto.
    - exists named. repeat apply conj; simpl; [lia | assumption |]. intros w [Agree Value]%Named.
      destruct (Bound w (Var (unused K)) xH Agree Value) as (Facts & Rest). split; [constructor|]; auto.
      apply b2z_nonzero, Z.eqb_eq. simpl. rewrite Value. symmetry. apply (H w); simpl; auto.
    - exists named. repeat apply conj; simpl; [lia | assumption |]. intros w [Agree Value]%Named.
      now apply Bound.
  Qed.

  Lemma binds_sound s changes : forall v K,
    settled (unused K) v (pending changes K s) -> explains (unused K) v (fold_left bind changes K) s.
  Proof.
    induction changes as [| change rest IH]; intros v K H.
    - apply explains_now. intros w (Facts & _ & Terms)%H. split; [assumption|].
      intros k e [[]|]%Terms. assumption.
    - destruct (bind_sound _ _ _ _ _ H) as (w & Le & Agree & Rest). simpl. eauto using explains_trans.
  Qed.

  Lemma assign_sound v K s s' x value :
    matches v K s -> (forall k, k <> x~0%positive -> s' k = s k) ->
    (forall e w, value = Some e -> agree (unused K) v w -> eval c w e = s' x~0%positive) ->
    explains (unused K) v (assign x value K) s'.
  Proof.
    intros H Others Value. unfold assign. rewrite PositiveMap.mem_find.
    destruct (PositiveMap.find _ (known K)) eqn:Followed.
    - apply (binds_sound s' [_]). intros w Agree. destruct (H w Agree) as [Facts Terms]. repeat split; auto.
      + intros k t [[= <- ->] | []]. auto.
      + intros k t Found. destruct (Pos.eq_dec k x~0); [left; now left | right; rewrite Others; auto].
    - apply explains_now. intros w [Facts Terms]%H. split; [assumption|].
      intros k t Found. rewrite Others by congruence. auto.
  Qed.

  Definition revised_rightly (how : key -> expr -> revision) (K : symbolic_state) (s : store) (v : valuation) :
    Prop :=
    Forall (holds c v) (facts K) /\
    forall k e, PositiveMap.find k (known K) = Some e ->
      match how k e with Keep => eval c v e = s k | Become (Some t) => eval c v t = s k | Become None =>
        True end.

  Lemma revise_sound how v K s :
    settled (unused K) v (revised_rightly how K s) -> explains (unused K) v (revise how K) s.
  Proof.
    intros H. apply binds_sound. intros w [Facts Terms]%H. repeat split; [assumption | |].
    - intros k t ([k' e] & Found%PositiveMap.elements_complete & Change)%in_flat_map.
      specialize (Terms _ _ Found). destruct (how k' e); [contradiction|].
      destruct Change as [[= <- ->] | []]. assumption.
    - intros k e Found. specialize (Terms _ _ Found).
      destruct (how k e) as [| value] eqn:How; [now right | left].
      apply (in_map fst _ (k, value)), in_flat_map. exists (k, e). rewrite How.
      split; [now apply PositiveMap.elements_correct | now left].
  Qed.

  (** * Merging *)

  Lemma fork_splits (P : expr -> Prop) a : forall b shared shared' a' b',
    fork shared a b = (shared', a', b') -> Forall P shared ->
    (Forall P a -> Forall P shared' /\ Forall P a') /\ (Forall P b -> Forall P shared' /\ Forall P b').
  Proof.
    induction a as [| x a IH]; intros [| y b] shared shared' a' b'; simpl; try (intros [= <- <- <-]; tauto).
    destruct (expr_eqb x y) eqn:Same; [apply expr_eqb_eq in Same as <- | intros [= <- <- <-]; tauto].
    intros Fork Shared. split; inversion 1; subst; apply (IH _ _ _ _ _ Fork); auto.
  Qed.

  Lemma parting_sound v a b test : parting a b = Some test ->
    (Forall (holds c v) a -> truth (eval c v test) = true /\ Forall (holds c v) (tl a)) /\
    (Forall (holds c v) b -> truth (eval c v test) = false /\ Forall (holds c v) (tl b)).
  Proof.
    destruct a as [| x a], b as [| y b]; try discriminate. unfold parting.
    destruct (_ || _) eqn:Opposite; [intros [= <-] | discriminate].
    split; intros [Head Tail]%Forall_cons_iff; (split; [| assumption]); [now apply truth_spec|].
    apply not_true_is_false. rewrite truth_spec.
    apply orb_prop in Opposite as [->%expr_eqb_eq | ->%expr_eqb_eq].
    - now apply holds_negation in Head.
    - intros Not%holds_negation. contradiction.
  Qed.

  Lemma merge_sound (first : bool) n v A B s :
    explains n v (if first then A else B) s -> explains n v (merge A B) s.
  Proof.
    intros H. apply (explains_then _ _ _ _ _ _ H). clear. intros v H. unfold merge.
    destruct (fork _ _ _) as [[shared a] b] eqn:Fork. set (name := Pos.max _ _).
    destruct (match parting a b with Some _ => _ | None => _ end) as [[test a'] b'] eqn:Parting.
    assert (Le : (unused (if first then A else B) <= name)%positive) by (destruct first; lia).
    pose proof (agree_extend _ _ v (Z.b2z first) Le) as Extends.
    eapply explains_trans; [| exact Extends | apply revise_sound]; rewrite unused_learn; simpl; [lia|].
    intros w Agree. destruct (H w) as [Facts Terms];
      [eapply agree_trans; [| exact Extends | exact Agree]; lia|].
    assert (Forked : Forall (holds c w) shared /\ Forall (holds c w) (if first then a else b)).
    { apply Forall_rev in Facts. rewrite rev_alt in Facts.
      destruct (fork_splits (holds c w) _ _ _ _ _ _ Fork); [constructor | destruct first; auto]. }
    destruct Forked as [Shared Own].
    assert (Taken : truth (eval c w test) = first /\ Forall (holds c w) (if first then a' else b')).
    { destruct (parting a b) eqn:Parted; injection Parting as <- <- <-.
      - destruct (parting_sound w _ _ _ Parted), first; auto.
      - simpl. rewrite <- Agree by lia. unfold extend. now rewrite Pos.eqb_refl, truth_b2z. }
    destruct Taken as [Test Path%holds_conjunction].
    assert (Either : holds c w (Select test (conjunction a') (conjunction b'))).
    { unfold holds. simpl. rewrite Test. now destruct first. }
    split; [destruct a', b'; simpl learn; auto; constructor; assumption|].
    replace (known (learn _ _)) with (known A) by now destruct (either_path _ _ _).
    intros k e InA. unfold choose. destruct (PositiveMap.find k (known B)) as [e'|] eqn:InB; [| exact I].
    destruct (expr_eqb e e') eqn:Same; [apply expr_eqb_eq in Same as <- | simpl; rewrite Test]; destruct first;
      auto.
  Qed.
End Meaning.
