(** Threads that have loaded the same element of a buffer which nobody writes have the same value, so a trip count
    may come from memory. *)

From Coq Require Import ZArith Bool List Lia.
From Cuq Require Export Async.Slots.
Import ListNotations.
Local Open Scope Z_scope.

Definition constant_facts (C : counting) (U V : fields) : list expr :=
  flat_map (fun '((s, _), (s', _)) =>
      match lookup s (constant_loads C), lookup s' (constant_loads C) with
      | Some (id, n), Some (id', n') =>
          if (id =? id') && (n =? n') && (0 <=? n)
          then [implies (U (Recalled false s) == V (Recalled false s')) (U (Recalled true s) == V (Recalled true s'))]
          else []
      | _, _ => []
      end)
    (list_prod (constant_loads C) (constant_loads C)).

Lemma lookup_in {T} s (l : list (site * T)) x : lookup s l = Some x -> In (s, x) l.
Proof.
  unfold lookup. destruct (find (fun entry => Pos.eqb (fst entry) s) l) as [[]|] eqn:Found; intros [= <-].
  now apply find_some in Found as [? <-%Pos.eqb_eq].
Qed.

Section Constants.
  Variables (C : counting) (k : kernel) (X : execution).
  Hypothesis executed : executes X k.
  Hypothesis counting_holds : Forall contradictory (counting_goals C k).
  Local Notation G := (graph_of X).

  Lemma never_written s id n w byte : lookup s (constant_loads C) = Some (id, n) -> covers G w (InGlobal id) byte ->
    ~ writes G w.
  Proof.
    intros Constant (site & kind & q & b & first & bytes & read & written & Action & Place & _)%covering_action.
    destruct (has_step C X k executed w counting_holds) as (d & v & Step & [_ Shape _ _ _ _]).
    { unfold happens. cbn. now rewrite Action. }
    pose proof counting_holds as Goals. unfold counting_goals in Goals.
    destruct (forallb _ _) eqn:Fits; [| now apply not_impossible in Goals].
    apply (proj1 (forallb_forall _ _) Fits), andb_prop, proj2 in Step. unfold writes, kind_of, shape_at in *. cbn.
    rewrite Shape, Action in *. destruct b; try discriminate. injection Place as <-. destruct kind; [easy | ..];
      cbn in Step; rewrite forallb_forall in Step; apply lookup_in, Step in Constant; cbn in Constant; lia.
  Qed.

  Lemma initially_read s id n r site q offset read written i : lookup s (constant_loads C) = Some (id, n) ->
    action_at X r = Some (Accessed site Read q (Global id) offset n read written) -> 0 <= i < n ->
    byte read i = initial G (InGlobal id) (offset + i).
  Proof.
    intros Constant Action Within.
    pose proof (reads_have_sources _ (consistent_well_formed _ (ptx_allows _ _ executed)) r (InGlobal id) (offset + i))
      as Source.
    unfold reads, kind_of, byte_read, covers at 1, footprint_of in Source. cbn [label_of graph_of] in Source.
    rewrite Action in Source. cbn in Source. rewrite Z.add_simpl_l in Source.
    lapply (Source I); [| eexists; split; [reflexivity | cbn; intuition lia]].
    destruct (source_of X r _); [| easy]. intros (_ & Writes & Covers & _).
    now destruct (never_written _ _ _ _ _ Constant Covers).
  Qed.

  Lemma recalled_origin s id n e : lookup s (constant_loads C) = Some (id, n) ->
    recalled C X false s e = 0 /\ recalled C X true s e = 0 \/
    exists r site q offset read written,
      action_at X r = Some (Accessed site Read q (Global id) offset n read written) /\
      recalled C X false s e = 2 * offset + 1 /\ recalled C X true s e = read mod 2 ^ (8 * n).
  Proof.
    intros Constant. unfold recalled. destruct e as [t i]. cbn [thread_of index_of].
    generalize (firstn_skipn i (trace X t)). generalize (skipn i (trace X t)).
    induction (firstn i (trace X t)) as [| a l IH] using rev_ind; intros rest Split; [now left|].
    rewrite <- app_assoc in Split. rewrite !recall_last. destruct (loads_constant C s _) eqn:Loads; [right | eauto].
    unfold loads_constant in Loads. rewrite Constant in Loads.
    destruct a as [site [] q [] offset bytes read written | | ? g | | | |]; try discriminate;
      [| cbn [shape_of] in Loads; unfold group_shape in Loads; now repeat destruct (group_eq_dec _ _)].
    cbn in Loads. rewrite !andb_true_iff, !Z.eqb_eq in Loads. destruct Loads as [[_ <-] <-].
    exists (Event t (length l)), site, q, offset, read, written. split; [| easy].
    unfold action_at. cbn [thread_of index_of]. now rewrite <- Split, nth_error_app2, Nat.sub_diag.
  Qed.

  Theorem constant_facts_hold v U V x y : shows C X v U x -> shows C X v V y ->
    Forall (holds (at_launch X) v) (constant_facts C U V).
  Proof.
    intros First Second. apply Forall_flat_map, Forall_forall. intros [[s ?] [s' ?]] _.
    destruct (lookup s (constant_loads C)) as [[id n]|] eqn:One,
      (lookup s' (constant_loads C)) as [[id' n']|] eqn:Other; try constructor.
    destruct (Z.eqb_spec id id') as [<- |], (Z.eqb_spec n n') as [<- |], (Z.leb_spec 0 n); repeat constructor.
    autorewrite with formulas. rewrite !First, !Second. cbn [value_in profile given].
    destruct (recalled_origin _ _ _ (its_event x) One) as [| (r & ? & ? & offset & a & ? & Action & -> & ->)],
      (recalled_origin _ _ _ (its_event y) Other) as [| (r' & ? & ? & offset' & b & ? & Action' & -> & ->)]; try lia.
    intros Same. replace offset' with offset in * by lia.
    rewrite Z.pow_mul_r by lia. apply low_bytes_equal; [assumption|]. intros i Within.
    now rewrite (initially_read _ _ _ _ _ _ _ _ _ _ One Action), (initially_read _ _ _ _ _ _ _ _ _ _ One Action').
  Qed.
End Constants.
