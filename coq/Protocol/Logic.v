(** A language for statements about a few events of one execution, which are known by their positions.
    Each statement compiles to a condition over integers, so that [Arith.Check] can refute it. *)

From Coq Require Import ZArith Bool List Lia.
From Cuq Require Import Kernel.Safety Common.Scope Proof.Pairs Protocol.History Protocol.Barriers Protocol.Memory.
From Cuq Require Import Protocol.Warps.
Import ListNotations.
Local Open Scope positive_scope.
Local Open Scope Z_scope.

Inductive quantity :=
| BlockNumber | Rank | Index
| Time | Horizon                     (* there is no race among the events before the horizon *)
| Mark                               (* 0 for none *)
| Space | BufferNumber | Offset | Width
| Reach                              (* 0 if weak, 1 at block scope, 2 beyond *)
| Value | Written
| Collective | Mask | Lane | Result  (* of an arrival at a warp operation, for which [Collective] is not 0 *)
| Ghost (g : positive)               (* of [History], just before the event *)
| Symbol (x : positive).             (* a variable of the event's description *)

Inductive property :=
| Reads | Writes | Reduces | Fences | Acquires | Releases | Serialises
| Fresh                              (* reads the value that was there at launch *)
| Departs                            (* an arrival after which its thread has left the meeting *)
| Current | Rests                    (* only at a standstill: see [Progress/Waits.v] *)
| Feeds | Observes | Precedes.       (* reads-from, observation and causality or identity, first to second *)

Inductive term :=
| Num (value : Z)
| Of (q : quantity) (i : nat)
| Is (p : property) (i j : nat)
| Within (i : nat) (e : expr)        (* as the thread of event [i] sees it *)
| Op (op : binary_op) (a b : term)
| Not (a : term)
| Implies (a b : term).

Declare Scope term_scope.
Delimit Scope term_scope with term.
Bind Scope term_scope with term.
Infix "+" := (Op OAdd) : term_scope.
Infix "-" := (Op OSub) : term_scope.
Infix "*" := (Op OMul) : term_scope.
Infix "mod" := (Op OMod) : term_scope.
Infix "=" := (Op OEq) : term_scope.
Infix "<" := (Op OLt) : term_scope.
Infix "<=" := (Op OLe) : term_scope.
Infix "/\" := (Op OBoth) : term_scope.
Infix "\/" := (Op OEither) : term_scope.
Notation "~ a" := (Not a) : term_scope.
Notation "a ==> b" := (Implies a b) (at level 90, right associativity) : term_scope.

Definition all_of : list term -> term := fold_right (Op OBoth) (Num 1).
Definition any_of : list term -> term := fold_right (Op OEither) (Num 0).

Fixpoint relocate (place : nat -> nat) (t : term) : term :=
  match t with
  | Num _ => t
  | Of q i => Of q (place i)
  | Is p i j => Is p (place i) (place j)
  | Within i e => Within (place i) e
  | Op op a b => Op op (relocate place a) (relocate place b)
  | Not a => Not (relocate place a)
  | Implies a b => Implies (relocate place a) (relocate place b)
  end.

(** One more than the highest position. *)
Fixpoint span (t : term) : nat :=
  match t with
  | Num _ => 0
  | Of _ i | Within i _ => S i
  | Is _ i j => S (Nat.max i j)
  | Op _ a b | Implies a b => Nat.max (span a) (span b)
  | Not a => span a
  end.

(** * Meaning *)

(** An execution, laid out in time, with its relations decided and a description for each event. *)
Record interpretation := Interpretation {
  run : execution;
  time : event -> nat;
  horizon : nat;
  observes : event -> event -> bool;
  precedes : event -> event -> bool;
  symbols : event -> valuation;
  is_current_at : event -> bool;
  rests_at : event -> bool
}.

Definition world := nat -> event.

Definition collective_code (what : collective) : Z :=
  match what with
  | CSync => 1 | CShuffle => 2 | CBallot => 3 | CMatch => 4 | CSum => 5 | CMin => 6 | CMax => 7
  | CAnd => 8 | COr => 9 | CXor => 10 | CAligned s => Zpos (10 + s)
  end.

Definition of_action (q : quantity) (a : action) : Z :=
  match q with
  | Mark => match mark_of a with Some m => Zpos m | None => 0 end
  | Space => match buffer_in a with Global _ => 0 | Shared _ => 1 | Local _ => 2 end
  | BufferNumber => match buffer_in a with Global id | Shared id | Local id => id end
  | Offset => offset_in a
  | Width => width_in a
  | Reach => match strength_in a with Weak => 0 | Strong _ s => if scope_covers s Gpu then 2 else 1 end
  | Value => value_in a
  | Written => written_in a
  | Collective => match a with Arrived _ (Lanes _ what) _ _ _ => collective_code what | _ => 0 end
  | Mask => match a with Arrived _ (Lanes mask _) _ _ _ => mask | _ => 0 end
  | Lane => match a with Arrived _ _ _ _ lane => lane | _ => 0 end
  | _ => 0
  end.

Definition true_of_action (p : property) (a : action) : bool :=
  match p with
  | Reads => is_reading a
  | Writes => is_writing a
  | Reduces => match a with Accessed _ Red _ _ _ _ _ _ => true | _ => false end
  | Fences => match a with Fenced _ _ _ => true | _ => false end
  | Acquires => match strength_in a with Strong o _ => acquiring o | Weak => false end
  | Releases => match strength_in a with Strong o _ => releasing o | Weak => false end
  | Serialises => match a with Fenced _ Sc _ => true | _ => false end
  | _ => false
  end.

Definition origin_eq_dec (a b : option event) : {a = b} + {a <> b}.
Proof. decide equality. apply Finite.event_eq_dec. Defined.

Section Meaning.
  Variable S : interpretation.
  Local Notation X := (run S).

  Definition amount (q : quantity) (e : event) : Z :=
    match q with
    | BlockNumber => block (thread_of e)
    | Rank => rank (thread_of e)
    | Index => Z.of_nat (index_of e)
    | Time => Z.of_nat (time S e)
    | Horizon => Z.of_nat (horizon S)
    | Ghost g => history (past_of X e) g
    | Symbol x => symbols S e x
    | Result => match result_of X e with Some v => v | None => 0 end
    | _ => of_action q (act X e)
    end.

  Definition has_source (origin : option event) (r : event) : bool :=
    is_reading (act X r) && (0 <? width_in (act X r)) &&
    if origin_eq_dec (source_of X r (offset_in (act X r))) origin then true else false.

  Definition has (p : property) (e f : event) : bool :=
    match p with
    | Fresh => has_source None e
    | Departs => if result_of X e then true else false
    | Current => is_current_at S e
    | Rests => rests_at S e
    | Feeds => has_source (Some e) f
    | Observes => observes S e f
    | Precedes => precedes S e f
    | _ => true_of_action p (act X e)
    end.

  Definition seen_by (e : event) : expr -> Z := eval (context_of (launch_of X) (thread_of e)) (symbols S e).

  Fixpoint value (W : world) (t : term) : Z :=
    match t with
    | Num v => v
    | Of q i => amount q (W i)
    | Is p i j => Z.b2z (has p (W i) (W j))
    | Within i e => seen_by (W i) e
    | Op op a b => apply_binary op (value W a) (value W b)
    | Not a => Z.b2z (value W a =? 0)
    | Implies a b => Z.b2z (truth (Z.b2z (value W a =? 0)) || truth (value W b))
    end.

  (** That the value is not 0, in a form that proofs can work with. *)
  Fixpoint states (W : world) (t : term) : Prop :=
    match t with
    | Is p i j => has p (W i) (W j) = true
    | Op OEq a b => value W a = value W b
    | Op OLt a b => value W a < value W b
    | Op OLe a b => value W a <= value W b
    | Op OBoth a b => states W a /\ states W b
    | Op OEither a b => states W a \/ states W b
    | Not a => ~ states W a
    | Implies a b => states W a -> states W b
    | _ => value W t <> 0
    end.

  Lemma states_value W t : states W t <-> value W t <> 0.
  Proof.
    induction t as [| | | | [] a left b right | a inner | a left b right]; try reflexivity;
      cbn [states value apply_binary];
      rewrite b2z_nonzero, ?orb_true_iff, ?andb_true_iff, ?truth_spec, ?b2z_nonzero, ?Z.eqb_eq, ?Z.ltb_lt,
        ?Z.leb_le,
        ?left, ?right, ?inner; (reflexivity || lia).
  Qed.

  Lemma states_or_not W t : states W t \/ ~ states W t.
  Proof. rewrite states_value. lia. Qed.

  Lemma states_all W l : states W (all_of l) <-> Forall (states W) l.
  Proof. induction l as [| t l step]; [now split | rewrite Forall_cons_iff, <- step; reflexivity]. Qed.

  Lemma states_any W l : states W (any_of l) <-> Exists (states W) l.
  Proof. induction l as [| t l step]; [now rewrite Exists_nil | rewrite Exists_cons, <- step; reflexivity]. Qed.

  Lemma value_relocate W place t : value W (relocate place t) = value (fun i => W (place i)) t.
  Proof. induction t; simpl; congruence. Qed.

  Lemma value_frame W W' t : (forall i, (i < span t)%nat -> W i = W' i) -> value W t = value W' t.
  Proof.
    induction t as [| | | | op a left b right | a inner | a left b right]; cbn [span value]; intros same;
      rewrite ?left, ?right, ?inner, ?same by (intros; try apply same; lia); reflexivity.
  Qed.

  Lemma states_moved W W' place t :
    (forall i, (i < span t)%nat -> W' (place i) = W i) -> (states W' (relocate place t) <-> states W t).
  Proof. intros same. now rewrite !states_value, value_relocate, (value_frame _ W). Qed.
End Meaning.

(** * As conditions over integers *)

Definition named : list (quantity + property) :=
  map inl [BlockNumber; Rank; Index; Time; Horizon; Mark; Space; BufferNumber; Offset; Width; Reach; Value;
    Written] ++
  map inr [Reads; Writes; Reduces; Fences; Acquires; Releases; Serialises; Fresh; Feeds; Observes; Precedes;
    Current; Rests; Departs] ++
  map inl [Collective; Mask; Lane; Result].

Definition code (name : quantity + property) : positive :=
  match name with
  | inl (Symbol x) => x~0
  | inl (Ghost g) => g~0~1
  | inl BlockNumber => 1~1~1 | inl Rank => 2~1~1 | inl Index => 3~1~1 | inl Time => 4~1~1 | inl Horizon => 5~1~1
  | inl Mark => 6~1~1 | inl Space => 7~1~1 | inl BufferNumber => 8~1~1 | inl Offset => 9~1~1 | inl Width => 10~1~1
  | inl Reach => 11~1~1 | inl Value => 12~1~1 | inl Written => 13~1~1
  | inr Reads => 14~1~1 | inr Writes => 15~1~1 | inr Reduces => 16~1~1 | inr Fences => 17~1~1
  | inr Acquires => 18~1~1 | inr Releases => 19~1~1 | inr Serialises => 20~1~1 | inr Fresh => 21~1~1
  | inr Feeds => 22~1~1 | inr Observes => 23~1~1 | inr Precedes => 24~1~1 | inr Current => 25~1~1
  | inr Rests => 26~1~1 | inr Departs => 27~1~1
  | inl Collective => 28~1~1 | inl Mask => 29~1~1 | inl Lane => 30~1~1 | inl Result => 31~1~1
  end%positive.

Definition decode (x : positive) : quantity + property :=
  match x with
  | y~0 => inl (Symbol y)
  | g~0~1 => inl (Ghost g)
  | n~1~1 => nth (pred (Pos.to_nat n)) named (inl Horizon)
  | _ => inl Horizon
  end%positive.

Fixpoint pack (i : nat) (rest : positive) : positive := match i with O => xO rest | S j => xI (pack j rest) end.

Fixpoint unpack (x : positive) : nat * positive :=
  match x with xI y => let (i, rest) := unpack y in (S i, rest) | xO rest => (O, rest) | xH => (O, xH) end.

Definition unknown (name : quantity + property) (i j : nat) : expr := Var (pack i (pack j (code name))).

(** The kernel requires the sizes along y and z to be 1. *)
Definition is_flat (k : kernel) (g : geometry) : bool :=
  let pinned a := existsb (expr_eqb (Binary OEq (Special g a) (Const 1))) (requires k) in pinned AxisY && pinned
    AxisZ.

Definition coordinate_term (flat : bool) (g : geometry) (linear : expr) (a : axis) : expr :=
  match a with
  | AxisX => if flat then linear else Binary OMod linear (Special g AxisX)
  | AxisY => if flat then Const 0 else Binary OMod (Binary ODiv linear (Special g AxisX)) (Special g AxisY)
  | AxisZ => if flat then Const 0 else Binary ODiv linear (Binary OMul (Special g AxisX) (Special g AxisY))
  end.

Section Compile.
  Variables flat_block flat_grid : bool.

  Definition quantity_term (q : quantity) (i : nat) : expr :=
    unknown (inl q) (match q with Horizon => 0 | _ => i end) 0.

  (** A property is tested by an inequality, which needs no case split, and defined by an equation. *)
  Fixpoint compile (t : term) : expr :=
    let operand t := match t with Is p i j => unknown (inr p) i j | _ => compile t end in
    match t with
    | Num v => Const v
    | Of q i => quantity_term q i
    | Is p i j => Binary OLt (Const 0) (unknown (inr p) i j)
    | Within i e =>
        rename (fun leaf => match leaf with
                            | Var x => quantity_term (Symbol x) i
                            | Special ThreadIdx a => coordinate_term flat_block BlockDim (quantity_term Rank i) a
                            | Special BlockIdx a => coordinate_term flat_grid GridDim (quantity_term BlockNumber i)
                              a
                            | _ => leaf
                            end) e
    | Op OEq a b => Binary OEq (operand a) (operand b)
    | Op op a b => Binary op (compile a) (compile b)
    | Not a => negation (compile a)
    | Implies a b => Binary OEither (negation (compile a)) (compile b)
    end.
End Compile.

Section Compiled.
  Variables (k : kernel) (S : interpretation) (W : world).
  Local Notation L := (launch_of (run S)).
  Hypotheses (admitted : admits k L) (running : forall i, launched L (thread_of (W i))).

  Definition valuation_of (x : positive) : Z :=
    let (i, rest) := unpack x in
    let (j, name) := unpack rest in
    match decode name with inl q => amount S q (W i) | inr p => Z.b2z (has S p (W i) (W j)) end.

  Local Notation meaning := (eval (context_of L (Thread 0 0 0)) valuation_of).

  Lemma unknown_value name i j :
    meaning (unknown name i j) = match name with inl q => amount S q (W i) |
      inr p => Z.b2z (has S p (W i) (W j)) end.
  Proof.
    assert (packed : forall n rest, unpack (pack n rest) = (n, rest)) by (induction n as [| n step]; simpl; intros;
      now rewrite ?step).
    cbn [unknown eval]. unfold valuation_of. rewrite !packed. now destruct name as [[]|[]].
  Qed.

  Lemma quantity_value q i : meaning (quantity_term q i) = amount S q (W i).
  Proof. unfold quantity_term. rewrite unknown_value. now destruct q. Qed.

  Lemma coordinate_value g d linear a : special (context_of L (Thread 0 0 0)) g = along d ->
    0 <= meaning linear < volume d ->
    meaning (coordinate_term (is_flat k g) g linear a) = coordinate d (meaning linear) a.
  Proof.
    intros sizes range. destruct (is_flat k g) eqn:flat; [| destruct a; cbn [coordinate_term eval];
      now rewrite sizes].
    assert (pinned : forall b, existsb (expr_eqb (Binary OEq (Special g b) (Const 1))) (requires k) = true ->
      along d b = 1).
    { intros b (e & found & <-%expr_eqb_eq)%existsb_exists. rewrite <- sizes.
      now apply (proj1 (Forall_forall _ _) (requirements_met _ _ admitted)), holds_eq in found. }
    apply andb_prop in flat as [y%pinned z%pinned]. simpl in y, z. unfold volume in range.
    destruct a; simpl; rewrite ?y, ?Z.mod_1_r, ?Z.mod_small, ?Z.div_small; (reflexivity || nia).
  Qed.

  Lemma compile_value t : meaning (compile (is_flat k BlockDim) (is_flat k GridDim) t) = value S W t.
  Proof.
    induction t as [| | p i j | i e | op a left b right | |]; cbn [compile value negation eval];
      rewrite ?quantity_value, ?unknown_value; try (cbn [apply_binary]; congruence);
        [now destruct (has _ _ _ _) | |].
    2: { destruct op; cbn [eval]; try congruence.
    f_equal; [destruct a | destruct b]; try assumption; apply unknown_value. }
    apply rename_eval. intros [| x | | [] a | | | | |]; try easy; intros _; [apply quantity_value | |].
    - rewrite (coordinate_value _ (block_dim L)); rewrite ?quantity_value; [easy | easy | apply running].
    - rewrite (coordinate_value _ (grid_dim L)); rewrite ?quantity_value; [easy | easy | apply running].
  Qed.
End Compiled.
