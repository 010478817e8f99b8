(** Formulas about several events at once. Each event has a slot of variables, its fields.
    Mirrored by [cuq_lsp/prove/asynchronous/slots.py]. *)

From Coq Require Import ZArith Bool List Lia.
From Cuq Require Export Async.Counts.
Import ListNotations.
Local Open Scope positive_scope.
Local Open Scope Z_scope.

(** * Connectives that drop what is settled *)

Definition known_truth (e : expr) : option bool := match e with Const v => Some (truth v) | _ => None end.
Definition stated (b : bool) : expr := Const (Z.b2z b).

Definition both (a b : expr) : expr :=
  match known_truth a, known_truth b with
  | Some false, _ | _, Some true => a
  | Some true, _ | _, Some false => b
  | _, _ => Binary OBoth a b
  end.

Definition either (a b : expr) : expr :=
  match known_truth a, known_truth b with
  | Some true, _ | _, Some false => a
  | Some false, _ | _, Some true => b
  | _, _ => Binary OEither a b
  end.

Definition deny (e : expr) : expr := match known_truth e with Some b => stated (negb b) | None => negation e end.
Definition implies (a b : expr) : expr := either (deny a) b.
Definition all : list expr -> expr := fold_right both (stated true).
Definition any : list expr -> expr := fold_right either (stated false).

Infix "==" := (Binary OEq) (at level 70).
Infix "<<" := (Binary OLt) (at level 70).
Infix "<==" := (Binary OLe) (at level 70).

Section Connectives.
  Variables (c : context) (v : valuation).

  Lemma holds_decided e : holds c v e \/ ~ holds c v e.
  Proof. unfold holds. lia. Qed.

  Lemma known_truth_sound e : match known_truth e with Some b => holds c v e <-> b = true | None => True end.
  Proof. destruct e; try exact I. apply iff_sym, truth_spec. Qed.

  Lemma holds_stated b : holds c v (stated b) <-> b = true.
  Proof. apply b2z_nonzero. Qed.

  Lemma both_holds a b : holds c v (both a b) <-> holds c v a /\ holds c v b.
  Proof.
    generalize (known_truth_sound a), (known_truth_sound b). unfold both.
    destruct (known_truth a) as [[]|], (known_truth b) as [[]|]; rewrite ?holds_both; intuition congruence.
  Qed.

  Lemma either_holds a b : holds c v (either a b) <-> holds c v a \/ holds c v b.
  Proof.
    generalize (known_truth_sound a), (known_truth_sound b). unfold either.
    destruct (known_truth a) as [[]|], (known_truth b) as [[]|]; rewrite ?holds_either; intuition congruence.
  Qed.

  Lemma deny_holds e : holds c v (deny e) <-> ~ holds c v e.
  Proof.
    generalize (known_truth_sound e). unfold deny.
    destruct (known_truth e) as [[]|]; rewrite ?holds_stated, ?holds_negation; cbn; intuition congruence.
  Qed.

  Lemma implies_holds a b : holds c v (implies a b) <-> (holds c v a -> holds c v b).
  Proof. unfold implies. rewrite either_holds, deny_holds. destruct (holds_decided a); tauto. Qed.

  Lemma all_holds l : holds c v (all l) <-> Forall (holds c v) l.
  Proof.
    induction l as [| e l IH]; [now split; [constructor | discriminate]|].
    change (all (e :: l)) with (both e (all l)). now rewrite both_holds, Forall_cons_iff, IH.
  Qed.

  Lemma any_holds {A} (f : A -> expr) l : holds c v (any (map f l)) <-> exists a, In a l /\ holds c v (f a).
  Proof.
    rewrite <- Exists_exists. induction l as [| e l IH]; [now split; [intros [] | inversion 1]|].
    change (any (map f (e :: l))) with (either (f e) (any (map f l))). now rewrite either_holds, Exists_cons, IH.
  Qed.

  Lemma none_holds : Forall (holds c v) [] <-> True.
  Proof. apply Forall_nil_iff. Qed.
End Connectives.

#[export] Hint Rewrite holds_stated both_holds either_holds deny_holds implies_holds all_holds none_holds
  holds_eq holds_ne holds_lt holds_le @Forall_cons_iff : formulas.

(** * Fields *)

Inductive field :=
| Logical (x : positive) (* a variable of the description *)
| Counted (g : positive)
| Recalled (is_value : bool) (s : site)
| Operand (i : nat)
| Index (of_block : bool) (a : axis)
| BlockNumber | Rank | Phase.

Definition encode (f : field) : positive :=
  match f with
  | Logical x => x~0~0
  | Counted g => g~1~0
  | Recalled false s => s~0~0~1~1
  | Recalled true s => s~0~1~1~1
  | Operand i => (Pos.of_succ_nat i)~0~0~1
  | Index false a => (axis_code a)~0~1~0~1
  | Index true a => (axis_code a)~1~1~0~1
  | BlockNumber => 7 | Rank => 11 | Phase => 15
  end.

Definition decode (code : positive) : field :=
  match code with
  | x~0~0 => Logical x
  | g~1~0 => Counted g
  | s~0~0~1~1 => Recalled false s
  | s~0~1~1~1 => Recalled true s
  | i~0~0~1 => Operand (pred (Pos.to_nat i))
  | a~0~1~0~1 => Index false (coded_axis a)
  | a~1~1~0~1 => Index true (coded_axis a)
  | 7 => BlockNumber | 11 => Rank | _ => Phase
  end%positive.

Lemma decode_encode f : decode (encode f) = f.
Proof. destruct f as [| | [] | i | [] [] | | |]; try reflexivity. cbn. now rewrite SuccNat2Pos.id_succ. Qed.

Notation fields := (field -> expr).
Definition peer : field := Operand 0.
Definition offset : field := Operand 1.
Definition amount : field := Operand 2.
Definition byte_count : field := Operand 3.

Definition is_given (f : field) : bool := match f with Logical _ | Phase => false | _ => true end.

(** The fields that the event alone decides. *)
Definition visible (V : fields) (f : field) : expr := match f with Logical _ => Const 0 | _ => V f end.

Definition with_variables (look : positive -> expr) : expr -> expr :=
  rename (fun e => match e with Var x => look x | _ => e end).

(** A term of the certificate about one event. *)
Definition about (V : fields) : expr -> expr :=
  with_variables (fun x => if is_given (decode x) then V (decode x) else Const 0).

Definition localised (V : fields) : expr -> expr :=
  rename (fun e => match e with
                   | Var x => V (Logical x)
                   | Special ThreadIdx a => V (Index false a)
                   | Special BlockIdx a => V (Index true a)
                   | _ => e
                   end).

Definition shape_described (d : description) : shape := shape_in (statement d).

Definition same (f : field) (U V : fields) : expr := U f == V f.
Definition same_thread (U V : fields) : expr := both (same BlockNumber U V) (same Rank U V).
Definition owner_in (V : fields) : expr := Binary OAdd (V BlockNumber) (V peer).
Definition same_address (U V : fields) : expr := both (owner_in U == owner_in V) (same offset U V).

Definition thread_facts (V : fields) : list expr :=
  [V BlockNumber == localised V block_term; V Rank == localised V rank_term] ++ map (localised V) index_facts.

Definition block_facts (U V : fields) : list expr :=
  let alike := each_axis (fun a => same (Index true a) U V) in
  implies (all alike) (same BlockNumber U V) :: map (implies (same BlockNumber U V)) alike.

Section Counting.
  Variable C : counting.

  (** What holds if [U], of shape [x], comes before [V] in one thread. *)
  Definition counts_before (U : fields) (x : shape) (V : fields) : expr :=
    all (map (fun g => Binary (if selects C g x then OLt else OLe) (U (Counted g)) (V (Counted g))) (counted C)).

  Definition phase_claim (x : shape) : expr :=
    match site_in x with
    | Some s => match lookup s (claimed_phases C) with Some claim => claim | None => Const 0 end
    | None => Const 0
    end.

  Definition equate (V : fields) (f : field) (term : option expr) : list expr :=
    match term with Some t => [V f == localised V t] | None => [] end.

  Definition facts_of (V : fields) (d : description) : list expr :=
    (V Phase == about V (phase_claim (shape_described d))) ::
    flat_map (fun i => equate V (Operand i) (term_of (earlier d) (nth i (operands_in (statement d)) (Const 0))))
      (seq 0 (length (operands_in (statement d)))) ++
    flat_map (fun g => equate V (Counted g) (ghost_term g~0 (earlier d))) (counted C) ++
    flat_map (fun '((s, _), b) => equate V (Recalled b s) (ghost_term (recall_ghost b s) (earlier d)))
      (list_prod (constant_loads C) [false; true]) ++
    map (localised V) (facts (later d)).

  (** * Meaning *)

  Variables (k : kernel) (X : execution).
  Hypothesis executed : executes X k.
  Local Notation L := (launch_of X).

  Definition at_launch : context := context_of L (Thread 0 0 0).

  Definition given (e : event) (f : field) : Z :=
    match f with
    | Counted g => count C X g e
    | Recalled is_value s => recalled C X is_value s e
    | Operand i => operand_at X e i
    | Index of_block a => special (context_of L (thread_of e)) (if of_block then BlockIdx else ThreadIdx) a
    | BlockNumber => block (thread_of e)
    | Rank => rank (thread_of e)
    | _ => 0
    end.

  Definition value_about (e : event) : expr -> Z := eval at_launch (fun x => given e (decode x)).
  Definition phase_of (e : event) : Z := value_about e (phase_claim (shape_at X e)).
  Definition profile (e : event) (f : field) : Z := match f with Phase => phase_of e | _ => given e f end.

  (** What is in a slot. *)
  Record filling := Filling { its_event : event; its_values : valuation }.

  Definition value_in (x : filling) (f : field) : Z :=
    match f with Logical y => its_values x y | _ => profile (its_event x) f end.

  Lemma one_thread_iff e f : happens (graph_of X) e -> happens (graph_of X) f ->
    block (thread_of e) = block (thread_of f) /\ rank (thread_of e) = rank (thread_of f) <-> thread_of e = thread_of f.
  Proof.
    intros [First _]%(happens_launched _ _ executed) [Second _]%(happens_launched _ _ executed).
    destruct (thread_of e), (thread_of f). cbn in *. intuition congruence.
  Qed.

  Lemma with_variables_eval look v r e : (forall x, eval at_launch v (look x) = r x) ->
    eval at_launch v (with_variables look e) = eval at_launch r e.
  Proof. intros Look. apply rename_eval. intros []; try easy. intros _. apply Look. Qed.

  Variable v : valuation.
  Local Notation true_now := (holds at_launch v).

  Definition shows (V : fields) (x : filling) : Prop := forall f, eval at_launch v (V f) = value_in x f.

  Section One.
    Variables (V : fields) (x : filling).
    Hypothesis shown : shows V x.
    Local Notation e := (its_event x).

    Lemma visible_eval f : eval at_launch v (visible V f) = profile e f.
    Proof. destruct f; try reflexivity; apply shown. Qed.

    Lemma about_eval term : eval at_launch v (about V term) = value_about e term.
    Proof. apply with_variables_eval. intros y. destruct (decode y); try reflexivity; apply shown. Qed.

    Lemma localised_eval term :
      eval at_launch v (localised V term) = eval (context_of L (thread_of e)) (its_values x) term.
    Proof. apply rename_eval. intros [| | | [] | | | | |]; try easy; intros _; apply shown. Qed.

    Lemma localised_hold l : Forall (holds (context_of L (thread_of e)) (its_values x)) l ->
      Forall true_now (map (localised V) l).
    Proof. rewrite Forall_map. apply Forall_impl. intros f. unfold holds. now rewrite localised_eval. Qed.

    Lemma thread_facts_hold : happens (graph_of X) e -> Forall true_now (thread_facts V).
    Proof.
      intros Launched%(happens_launched _ _ executed). pose proof (launch_admitted _ _ executed) as Admits.
      apply Forall_app. split; [| eapply localised_hold, index_facts_hold; eassumption].
      autorewrite with formulas. now rewrite !localised_eval, !shown, (block_term_eval k), (rank_term_eval k).
    Qed.

    Lemma facts_of_hold d : fits_step C X e d (its_values x) -> Forall true_now (facts_of V d).
    Proof.
      intros [_ Shape Facts Counts Recalls Operands]. constructor.
      { apply holds_eq. unfold shape_described. now rewrite about_eval, shown, Shape. }
      assert (Equates : forall f term,
        (forall t, term = Some t -> eval (context_of L (thread_of e)) (its_values x) t = value_in x f) ->
        Forall true_now (equate V f term)).
      { intros f [t|] Value; repeat constructor. apply holds_eq. now rewrite localised_eval, shown, (Value t). }
      rewrite !Forall_app, !Forall_flat_map. repeat split; [| | | now apply localised_hold]; apply Forall_forall;
        [intros i | intros g | intros [[s ?] b]]; intros _; apply Equates;
          [apply Operands | apply Counts | apply Recalls].
    Qed.
  End One.

  Section Two.
    Variables (U V : fields) (x y : filling).
    Hypotheses (first_shown : shows U x) (second_shown : shows V y).
    Local Notation e := (its_event x).
    Local Notation f := (its_event y).
    Hypotheses (first_happens : happens (graph_of X) e) (second_happens : happens (graph_of X) f).

    Lemma same_holds field : true_now (same field U V) <-> value_in x field = value_in y field.
    Proof. unfold same. now rewrite holds_eq, first_shown, second_shown. Qed.

    Lemma same_thread_holds : true_now (same_thread U V) <-> thread_of e = thread_of f.
    Proof. unfold same_thread. rewrite both_holds, !same_holds. now apply one_thread_iff. Qed.

    Lemma counts_before_hold : po (graph_of X) e f -> true_now (counts_before U (shape_at X e) V).
    Proof.
      intros (_ & _ & Thread & Before). apply all_holds, Forall_map, Forall_forall. intros g _.
      destruct (selects _ _ _) eqn:Selected; autorewrite with formulas; rewrite first_shown, second_shown;
        [now apply count_lt | apply count_le; [assumption | lia]].
    Qed.

    Lemma block_facts_hold : Forall true_now (block_facts U V).
    Proof.
      unfold block_facts, each_axis. cbn [map]. autorewrite with formulas. rewrite !same_holds.
      cbn [value_in profile given special context_of]. split; [| now repeat split; intros ->].
      assert (Positive : forall a, 0 < along (grid_dim L) a) by apply executed. intros (X_ & Y_ & Z_ & _).
      now rewrite <- (coordinates_give _ Positive (block (thread_of e))), X_, Y_, Z_, coordinates_give.
    Qed.
  End Two.
End Counting.

(** * The variables of each slot *)

Fixpoint in_slot (i : nat) (code : positive) : positive :=
  match i with O => code~0 | S less => (in_slot less code)~1 end.

Definition slot_fields (i : nat) : fields := fun f => Var (in_slot i (encode f)).

Fixpoint valuation_of (values : nat -> field -> Z) (x : positive) : Z :=
  match x with code~0 => values O (decode code) | y~1 => valuation_of (fun i => values (S i)) y | _ => 0%Z end%positive.

Lemma slot_shown C X i : forall w, shows C X (valuation_of (fun j => value_in C X (w j))) (slot_fields i) (w i).
Proof.
  induction i as [| i IH]; intros w f; [| apply (IH (fun j => w (S j)))].
  cbn [slot_fields in_slot eval valuation_of]. now rewrite decode_encode.
Qed.
