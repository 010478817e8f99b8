(** The checker for proofs of memory safety, and its soundness ([certified_in_bounds]). Each goal is about
    one thread. Mirrored by [cuq_lsp/prove/bounds/goals.py]. *)

From Coq Require Import ZArith Bool List Lia.
From Cuq Require Export Kernel.Bounds Proof.Logs.
Import ListNotations.
Local Open Scope Z_scope.

Definition on_boundary (alignment : Z) (e : expr) : expr :=
  Binary OEq (Binary OMod e (Const alignment)) (Const 0).

Definition alignment_claims (m : allocation) (offset : expr) (alignment : Z) : list expr :=
  let natural := boundary m mod alignment =? 0 in
  if natural && negb (alignment =? 0) && multiple_of alignment offset then [] else
  let relative := if natural then on_boundary alignment offset else Const 0 in
  match base m with
  | Some start => [Binary OEither relative (on_boundary alignment (Binary OAdd (at_origin start) offset))]
  | None => [relative]
  end.

Definition access_claims (T : layout) (s : site) (width : Z) (offset : expr) (m : allocation) : list expr :=
  Binary OLe (Const 0) offset :: Binary OLe (Binary OAdd offset (Const width)) (at_origin (bytes m)) ::
  flat_map (fun entry => if Pos.eqb (fst entry) s then alignment_claims m offset (snd entry) else [])
    (alignments T).

(** What must hold whenever the described step happens. *)
Definition claims (T : layout) (d : description) : list expr :=
  match statement d, access_of (statement d) with
  | Fail _, _ => [Const 0]
  | _, Some (s, _, a) =>
      match term_of (earlier d) (address a) with
      | Some offset =>
          flat_map (access_claims T s (width a) offset)
            (filter (fun m => buffer_beq (allocated m) (target a)) (allocations T))
      | None => [Const 0]
      end
  | _, None => []
  end.

Definition bounds_goals (T : layout) (k : kernel) (V : view) : list goal :=
  let r := description_of k V in
  thread_goals k V r ++
  flat_map (fun d => map (fun claim => negation claim :: facts (later d) ++ one_thread k) (claims T d)) (steps r).

Definition certifies_bounds (T : layout) (k : kernel) (V : view) (why : list refutation) : bool :=
  all_refuted (bounds_goals T k V) why.

Section Claims.
  Variables (L : launch) (t : thread) (v : valuation).
  Local Notation c := (context_of L t).

  Lemma on_boundary_holds alignment e : holds c v (on_boundary alignment e) <-> eval c v e mod alignment = 0.
  Proof. apply holds_eq. Qed.

  Lemma alignment_claims_sound m offset alignment :
    Forall (holds c v) (alignment_claims m offset alignment) -> aligned L m (eval c v offset) alignment.
  Proof.
    unfold alignment_claims, aligned, value_at_launch. destruct (_ && multiple_of _ _) eqn:Plain.
    - rewrite !andb_true_iff, negb_true_iff, Z.eqb_eq, Z.eqb_neq in Plain.
      destruct Plain as [[Natural Nonzero] Multiple]. left.
      split; [assumption | now apply Z.mod_divide, multiple_of_sound].
    - clear Plain. set (relative := if _ =? 0 then _ else _).
      assert (Relative : holds c v relative -> boundary m mod alignment = 0 /\ eval c v offset mod alignment = 0).
      { subst relative. destruct (Z.eqb_spec (boundary m mod alignment) 0); [| now intros []].
        now intros ?%on_boundary_holds. }
      destruct (base m) as [start|]; intros Holds%Forall_inv; [| auto].
      apply holds_either in Holds as [| Absolute%on_boundary_holds]; [auto | right].
      exists start. cbn [eval apply_binary] in Absolute. now rewrite at_origin_eval in Absolute.
  Qed.

  Lemma claims_sound T update d past m :
    describes c update d v past m -> faithful c m -> Forall (holds c v) (claims T d) -> harmless T L (performed m).
  Proof.
    intros [Same _ Terms _]. unfold faithful, claims. rewrite <- Same.
    destruct (performed m) as [s kind q b offset width read written | | | | | s |]; try easy.
    2: { now intros -> []%Forall_inv. }
    intros (a & Access & _ & -> & -> & -> & _). rewrite Access.
    destruct (term_of _ (address a)) as [offset|] eqn:Term.
    2: { now destruct (statement d); intros []%Forall_inv. }
    rewrite <- (term_of_eval _ _ _ _ _ _ _ Terms Term). intros Claims where_ Listed Target.
    assert (Own : Forall (holds c v) (access_claims T s (width a) offset where_)).
    { destruct (statement d); try discriminate; apply (Forall_each _ _ _ _ Claims), filter_In;
        (split; [assumption|]); rewrite Target; destruct (target a); apply Z.eqb_refl. }
    apply Forall_cons_iff in Own as [Low%holds_le [High%holds_le Aligned]%Forall_cons_iff].
    cbn [eval apply_binary] in Low, High. rewrite at_origin_eval in High. split; [now split|].
    intros alignment Needed. apply alignment_claims_sound.
    apply (Forall_each _ _ _ _ Aligned) in Needed. cbn [fst snd] in Needed. now rewrite Pos.eqb_refl in Needed.
  Qed.
End Claims.

Theorem certified_in_bounds T k V why : certifies_bounds T k V why = true -> memory_safe T k.
Proof.
  intros [Thread Goals]%all_refuted_sound%Forall_app X Executes e a Action.
  pose proof (action_launched _ _ Executes _ _ Action) as Launched.
  destruct (has_log _ _ Executes (thread_of e)) as [log Log].
  destruct (action_transition _ _ Executes _ Thread _ _ _ Action Log) as (past & m & rest & -> & _ & <-).
  destruct (proj2 (log_described _ _ Executes _ Thread _ _ Launched Log) _ _ _ eq_refl) as (d & v & Step & Fits).
  apply (claims_sound _ _ _ _ _ _ _ _ Fits); [eapply transition_action; eassumption|].
  apply (Forall_each _ _ _ _ Goals) in Step. rewrite Forall_map in Step. revert Step. apply Forall_impl.
  intros claim Goal Fails. apply (Goal (context_of (launch_of X) (thread_of e)) v). constructor.
  - apply holds_negation. now intros [].
  - apply Forall_app. split; [apply Fits | apply one_thread_holds; [apply Executes | assumption]].
Qed.
