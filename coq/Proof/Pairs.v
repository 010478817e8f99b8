(** Two threads of one launch in one formula, and what every launch satisfies.
    Mirrored by [cuq_lsp/prove/phases/pairs.py]. *)

From Coq Require Import ZArith Bool List Lia.
From Cuq Require Export Kernel.Execution Proof.SymbolicState.
Import ListNotations.
Local Open Scope positive_scope.
Local Open Scope Z_scope.

Fixpoint rename (leaf : expr -> expr) (e : expr) : expr :=
  match e with
  | Const _ => e
  | Var _ | Param _ | Special _ _ => leaf e
  | Binary op a b => Binary op (rename leaf a) (rename leaf b)
  | Count what a => Count what (rename leaf a)
  | Wrap bits signed a => Wrap bits signed (rename leaf a)
  | Select test a b => Select (rename leaf test) (rename leaf a) (rename leaf b)
  | Float op bits a b => Float op bits (rename leaf a) (rename leaf b)
  end.

Definition axis_code (a : axis) : positive := match a with AxisX => 1 | AxisY => 2 | AxisZ => 3 end.
Definition coded_axis (code : positive) : axis := match code with 1 => AxisX | 2 => AxisY | _ =>
  AxisZ end%positive.

(** The first thread keeps the indices; those of the second become variables. *)
Definition of_first : expr -> expr := rename (fun e => match e with Var x => Var x~0 | _ => e end).

Definition of_second : expr -> expr :=
  rename (fun e => match e with
                   | Var x => Var x~0~1
                   | Special ThreadIdx a => Var (axis_code a)~0~1~1
                   | Special BlockIdx a => Var (axis_code a)~1~1~1
                   | _ => e
                   end).

Definition joint (second : context) (v w : valuation) : valuation :=
  fun x => match x with
           | y~0 => v y
           | y~0~1 => w y
           | code~0~1~1 => special second ThreadIdx (coded_axis code)
           | code~1~1~1 => special second BlockIdx (coded_axis code)
           | _ => 0%Z
           end%positive.

Definition without_variables : expr -> expr := rename (fun e => match e with Var _ => Const 0 | _ => e end).

(** As [admits] reads a requirement: in thread 0 of block 0, with all registers at 0. *)
Definition at_origin : expr -> expr :=
  rename (fun e => match e with Var _ | Special (ThreadIdx | BlockIdx) _ => Const 0 | _ => e end).

Definition each_axis {A} (f : axis -> A) : list A := [f AxisX; f AxisY; f AxisZ].

Definition volume_term (g : geometry) : expr :=
  Binary OMul (Binary OMul (Special g AxisX) (Special g AxisY)) (Special g AxisZ).

Definition index_facts : list expr :=
  concat (each_axis (fun a =>
    [Binary OLe (Const 0) (Special ThreadIdx a); Binary OLt (Special ThreadIdx a) (Special BlockDim a);
     Binary OLe (Const 0) (Special BlockIdx a); Binary OLt (Special BlockIdx a) (Special GridDim a)])).

Definition size_facts : list expr :=
  concat (each_axis (fun a =>
    [Binary OLe (Special BlockDim a) (Const 1024); Binary OLt (Special GridDim a) (Const (2 ^ 31));
     Binary OLt (Binary OMul (Special GridDim a) (Special BlockDim a)) (Const (2 ^ 31))])) ++
  [Binary OLe (volume_term BlockDim) (Const 1024);
   Binary OLt (Binary OMul (volume_term GridDim) (volume_term BlockDim)) (Const (2 ^ 31))].

Definition one_thread (k : kernel) : list expr := map at_origin (requires k) ++ size_facts ++ index_facts.

Definition two_threads (k : kernel) : list expr := one_thread k ++ map of_second index_facts.

Definition alike (e : expr) : expr := Binary OEq (of_second e) (of_first e).

Definition same_index (g : geometry) : list expr := each_axis (fun a => alike (Special g a)).

Definition in_one_block : list expr := negation (conjunction (same_index ThreadIdx)) :: same_index BlockIdx.

Definition in_two_blocks : list expr := [negation (conjunction (same_index BlockIdx))].

Definition rank_term : expr :=
  Binary OAdd (Special ThreadIdx AxisX) (Binary OMul (Special BlockDim AxisX)
    (Binary OAdd (Special ThreadIdx AxisY) (Binary OMul (Special BlockDim AxisY) (Special ThreadIdx AxisZ)))).

Definition warp_term : expr := Binary ODiv rank_term (Const 32).
Definition lane_term : expr := Binary OMod rank_term (Const 32).

(** * Meaning *)

Lemma rename_eval leaf c v c' v' :
  (forall e, is_unknown e = true -> eval c v (leaf e) = eval c' v' e) ->
  forall e, eval c v (rename leaf e) = eval c' v' e.
Proof.
  intros Leaf. induction e; try (now apply Leaf); simpl; rewrite ?IHe, ?IHe1, ?IHe2, ?IHe3; reflexivity.
Qed.

Lemma without_variables_eval c v e : eval c v (without_variables e) = eval c (fun _ => 0) e.
Proof. apply rename_eval. now intros []. Qed.

Lemma at_origin_eval L t v e :
  eval (context_of L t) v (at_origin e) = eval (context_of L (Thread 0 0 0)) (fun _ => 0) e.
Proof. apply rename_eval. intros [| | | [] [] | | | | |]; try easy; cbn; now rewrite ?Zdiv_0_l, ?Zmod_0_l. Qed.

Section Extent.
  Variable d : extent.
  Hypothesis nonempty : forall a, 0 < along d a.

  Lemma coordinate_range linear a : 0 <= linear < volume d -> 0 <= coordinate d linear a < along d a.
  Proof.
    pose proof (nonempty AxisX) as X. pose proof (nonempty AxisY) as Y. unfold volume. simpl in X, Y.
    intros Range. destruct a; simpl; try now apply Z.mod_pos_bound.
    split; [apply Z.div_pos | apply Z.div_lt_upper_bound]; nia.
  Qed.

  Lemma coordinates_give linear :
    coordinate d linear AxisX + along_x d * (coordinate d linear AxisY + along_y d * coordinate d linear AxisZ)
      = linear.
  Proof.
    pose proof (nonempty AxisX) as X. pose proof (nonempty AxisY) as Y. simpl in *. rewrite <- Z.div_div by lia.
    rewrite (Z.add_comm (_ mod along_y d)), <- Z.div_mod, Z.add_comm, <- Z.div_mod; lia.
  Qed.

  Lemma along_within a : along d a <= volume d.
  Proof.
    pose proof (nonempty AxisX) as X. pose proof (nonempty AxisY) as Y. pose proof (nonempty AxisZ) as Z.
    unfold volume. simpl in *.
    assert (along_x d <= along_x d * along_y d /\ along_y d <= along_x d * along_y d) by nia.
    destruct a; simpl; nia.
  Qed.
End Extent.

Section Launch.
  Variables (k : kernel) (L : launch).
  Hypothesis admitted : admits k L.

  Let grid_positive a : 0 < along (grid_dim L) a := proj1 (sizes_positive _ _ admitted a).
  Let block_positive a : 0 < along (block_dim L) a := proj2 (sizes_positive _ _ admitted a).

  Lemma index_facts_hold t v : launched L t -> Forall (holds (context_of L t) v) index_facts.
  Proof.
    intros (_ & Block & Rank).
    repeat constructor; rewrite ?holds_le, ?holds_lt; cbn [eval special context_of]; now apply coordinate_range.
  Qed.

  Lemma size_facts_hold t v : Forall (holds (context_of L t) v) size_facts.
  Proof.
    pose proof (proj1 (block_fits _ _ admitted)) as Fits. pose proof (few_threads _ _ admitted) as Few.
    assert (Each : forall a, along (block_dim L) a <= 1024 /\ along (grid_dim L) a < 2 ^ 31 /\
                             along (grid_dim L) a * along (block_dim L) a < 2 ^ 31).
    { intros a. pose proof (along_within _ grid_positive a). pose proof (along_within _ block_positive a).
      pose proof (grid_positive a). pose proof (block_positive a).
      assert (along (grid_dim L) a * along (block_dim L) a <= volume (grid_dim L) * volume (block_dim L))
        by (apply Z.mul_le_mono_nonneg; lia).
      nia. }
    repeat constructor; rewrite ?holds_le, ?holds_lt; first [exact Fits | exact Few | apply Each].
  Qed.

  Lemma one_thread_holds t v : launched L t -> Forall (holds (context_of L t) v) (one_thread k).
  Proof.
    intros Launched. unfold one_thread. rewrite !Forall_app, Forall_map.
    repeat split; auto using size_facts_hold, index_facts_hold.
    eapply Forall_impl; [| apply (requirements_met _ _ admitted)]. intros e. unfold holds.
    now rewrite at_origin_eval.
  Qed.

  Lemma rank_term_eval t v : eval (context_of L t) v rank_term = rank t.
  Proof. apply (coordinates_give _ block_positive). Qed.

  Variables t u : thread.

  Definition jointly (v w : valuation) : expr -> Prop := holds (context_of L t) (joint (context_of L u) v w).

  (** [l] is true of the two threads, whatever they have done. *)
  Definition true_of_pair (l : list expr) : Prop := forall v w, Forall (jointly v w) l.

  Lemma of_first_eval v w e :
    eval (context_of L t) (joint (context_of L u) v w) (of_first e) = eval (context_of L t) v e.
  Proof. apply rename_eval. now intros []. Qed.

  Lemma of_second_eval v w e :
    eval (context_of L t) (joint (context_of L u) v w) (of_second e) = eval (context_of L u) w e.
  Proof. apply rename_eval. now intros [| | | [] [] | | | | |]. Qed.

  Lemma alike_holds v w e : jointly v w (alike e) <-> eval (context_of L t) v e = eval (context_of L u) w e.
  Proof. unfold jointly, alike. rewrite holds_eq, of_first_eval, of_second_eval. now split. Qed.

  Lemma two_threads_hold : launched L t -> launched L u -> true_of_pair (two_threads k).
  Proof.
    intros First Second v w. apply Forall_app. split; [now apply one_thread_holds|]. rewrite Forall_map.
    eapply Forall_impl; [| apply (index_facts_hold u w Second)]. intros e. unfold jointly, holds.
    now rewrite of_second_eval.
  Qed.

  Lemma same_index_iff v w g d a b :
    (forall x, 0 < along d x) -> special (context_of L t) g = coordinate d a ->
      special (context_of L u) g = coordinate d b ->
    Forall (jointly v w) (same_index g) <-> a = b.
  Proof.
    intros Positive First Second. unfold same_index, each_axis. rewrite !Forall_cons_iff, !alike_holds.
    cbn [eval].
    rewrite First, Second. split; [| intros ->; auto]. intros (X & Y & Z & _).
    now rewrite <- (coordinates_give d Positive a), X, Y, Z, coordinates_give.
  Qed.

  Lemma in_one_block_holds : block t = block u -> rank t <> rank u -> true_of_pair in_one_block.
  Proof.
    intros Block Rank v w. constructor;
      [| now apply (same_index_iff v w BlockIdx _ (block t) (block u) grid_positive)].
    apply holds_negation. rewrite holds_conjunction.
    now rewrite (same_index_iff v w ThreadIdx _ (rank t) (rank u) block_positive).
  Qed.

  Lemma in_two_blocks_holds : block t <> block u -> true_of_pair in_two_blocks.
  Proof.
    intros Block v w. repeat constructor. apply holds_negation. rewrite holds_conjunction.
    now rewrite (same_index_iff v w BlockIdx _ (block t) (block u) grid_positive).
  Qed.

  Lemma true_of_pair_app l l' : true_of_pair l -> true_of_pair l' -> true_of_pair (l ++ l').
  Proof. intros First Second v w. apply Forall_app. auto. Qed.
End Launch.

Lemma ranks_differ L t u : launched L t -> launched L u -> t <> u -> block t = block u -> rank t <> rank u.
Proof. destruct t, u. unfold launched. simpl. intros [-> _] [-> _]. congruence. Qed.
