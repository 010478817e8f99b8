(** Many accesses of one shape need one goal each, and one for the shape, in place of one for each pair.
    Mirrored by [cuq_lsp/prove/phases/families.py]. *)

From Coq Require Import ZArith Bool List FMapPositive Lia.
From Cuq Require Export Proof.Races.
Import ListNotations.
Local Open Scope positive_scope.
Local Open Scope Z_scope.

Definition members_of (F : family) : PositiveMap.t (list expr) :=
  fold_right (fun member => PositiveMap.add (fst member) (snd member)) (PositiveMap.empty _) (members F).

(** The pairs of accesses that are left to these families. *)
Definition related (families : list family) : bool -> site -> site -> bool :=
  let tables := map (fun F => (placings F, members_of F)) families in
  fun one_block s s' =>
    existsb (fun '(placed, table) => existsb (eqb one_block) placed && PositiveMap.mem s table && PositiveMap.mem s' table)
      tables.

Definition meaning_in (offset : expr) (digits : list expr) (x : positive) : expr :=
  match x with xH => offset | xO y => Var y | xI i => nth (pred (Pos.to_nat i)) digits (Const 0) end.

Definition instance (offset : expr) (digits : list expr) : expr -> expr :=
  rename (fun e => match e with Var x => meaning_in offset digits x | _ => e end).

Definition member_goal (k : kernel) (F : family) (table : PositiveMap.t (list expr)) (d : description) : list goal :=
  match access_of (statement d) with
  | Some (s, _, a) =>
      match PositiveMap.find s table, term_of (earlier d) (address a) with
      | None, _ => []
      | Some digits, Some offset =>
          let doubtful := filter (fun e => negb (existsb (expr_eqb e) (facts (later d))))
            (map (instance offset digits) (shape F)) in
          if width a <=? widest F then [negation (conjunction doubtful) :: facts (later d) ++ one_thread k] else impossible
      | _, None => impossible
      end
  | None => []
  end.

Definition shape_goal (k : kernel) (F : family) (one_block : bool) : goal :=
  let '(x, y) := (of_first (Var xH), of_second (Var xH)) in
  Binary OLt x (Binary OAdd y (Const (widest F))) :: Binary OLt y (Binary OAdd x (Const (widest F))) ::
  map of_first (shape F) ++ map of_second (shape F) ++ (if one_block then in_one_block else in_two_blocks) ++ two_threads k.

Definition family_goals (k : kernel) (V : view) (families : list family) : list goal :=
  match families with
  | [] => []
  | _ => let ds := steps (description_of k V) in
         flat_map (fun F => map (shape_goal k F) (placings F) ++ flat_map (member_goal k F (members_of F)) ds) families
  end.

Section Execution.
  Variables (k : kernel) (X : execution) (V : view).
  Local Notation L := (launch_of X).
  Hypothesis executed : executes X k.
  Hypothesis thread_goals_hold : Forall contradictory (thread_goals k V (description_of k V)).

  Lemma member_has_shape F e f s p byte :
    Forall contradictory (flat_map (member_goal k F (members_of F)) (steps (description_of k V))) ->
    race (graph_of X) e f -> access_site X e = Some s -> PositiveMap.mem s (members_of F) = true ->
    covers (graph_of X) e p byte ->
    exists w, Forall (holds (context_of L (thread_of e)) w) (shape F) /\ w xH <= byte < w xH + widest F.
  Proof.
    intros Goals Race Site Member (s' & kind & q & b & first & n & ? & ? & Performed & _ & Range)%covering_action.
    destruct (racer_located _ _ executed _ thread_goals_hold _ _ Race) as (past & m & d & v & [_ _ Action Seen]).
    unfold access_site in Site. rewrite Performed in Site. injection Site as ->.
    pose proof (is_faithful _ _ _ _ _ _ _ _ Seen) as Faithful. unfold faithful in Faithful.
    rewrite Action in Performed. injection Performed as Performed.
    rewrite Performed, <- (same_statement _ _ _ _ _ _ Seen) in Faithful.
    destruct Faithful as (a & Access & _ & _ & -> & -> & _).
    pose proof (Forall_each _ _ _ _ Goals (is_step _ _ _ _ _ _ _ _ Seen)) as Goal. unfold member_goal in Goal.
    rewrite Access in Goal. rewrite PositiveMap.mem_find in Member.
    destruct (PositiveMap.find s _) as [digits|]; [| discriminate].
    destruct (term_of _ _) as [offset|] eqn:Term; [| now apply not_impossible in Goal].
    destruct (Z.leb_spec (width a) (widest F)); [| now apply not_impossible in Goal].
    set (c := context_of L (thread_of e)) in *. exists (fun x => eval c v (meaning_in offset digits x)). split.
    2: { cbn [meaning_in]. unfold c in *. rewrite (described_term _ _ _ _ _ _ _ _ _ _ Seen Term). lia. }
    pose proof (one_thread_holds _ _ (launch_admitted _ _ executed) _ v (action_launched _ _ executed _ _ Action)) as Launch.
    pose proof (facts_hold _ _ _ _ _ _ Seen) as Facts. pose proof (Forall_inv Goal c v) as Shown.
    rewrite Forall_cons_iff, Forall_app, holds_negation in Shown. set (doubtful := filter _ _) in Shown.
    assert (All : holds c v (conjunction doubtful)) by (intros Zero; apply Shown; repeat split; auto; now intros ?).
    rewrite holds_conjunction, Forall_forall in All. rewrite Forall_forall in Facts |- *. intros claim Listed.
    unfold holds. replace (eval c _ claim) with (eval c v (instance offset digits claim)).
    - change (holds c v (instance offset digits claim)).
      destruct (existsb (expr_eqb (instance offset digits claim)) (facts (later d))) eqn:Known.
      + apply existsb_exists in Known as (fact & Found & ->%expr_eqb_eq). auto.
      + apply All, filter_In. rewrite Known. auto using in_map.
    - apply rename_eval. now intros [].
  Qed.

  Theorem family_goals_sound families e f s s' :
    Forall contradictory (family_goals k V families) -> race (graph_of X) e f ->
    access_site X e = Some s -> access_site X f = Some s' ->
    related families (block (thread_of e) =? block (thread_of f)) s s' = false.
  Proof.
    intros Goals Race Site Site'. apply not_true_is_false.
    intros (? & (F & <- & Listed)%in_map_iff & [[Placed Member]%andb_prop Member']%andb_prop)%existsb_exists.
    apply existsb_exists in Placed as (? & Placed & <-%eqb_prop).
    destruct families; [destruct Listed|]. apply (Forall_each _ _ _ _ Goals), Forall_app in Listed as [Apart Members].
    rewrite Forall_map, Forall_forall in Apart. pose proof Race as (Different & (p & byte & Own & Other) & _).
    destruct (member_has_shape _ _ _ _ _ _ Members Race Site Member Own) as (v & First & Range).
    destruct (member_has_shape _ _ _ _ _ _ Members (race_sym _ _ _ Race) Site' Member' Other) as (w & Second & Range').
    pose proof (launch_admitted _ _ executed) as Admits. pose proof (racer_launched _ _ executed _ _ Race) as Mine.
    pose proof (racer_launched _ _ executed _ _ (race_sym _ _ _ Race)) as Theirs.
    apply (Apart _ Placed (context_of L (thread_of e)) (joint (context_of L (thread_of f)) v w)).
    do 2 (constructor; [apply holds_lt; simpl; lia|]). rewrite !Forall_app, !Forall_map. repeat split.
    - revert First. apply Forall_impl. intros claim. unfold holds. now rewrite of_first_eval.
    - revert Second. apply Forall_impl. intros claim. unfold holds. now rewrite of_second_eval.
    - destruct (Z.eqb_spec (block (thread_of e)) (block (thread_of f)));
        [eapply in_one_block_holds | eapply in_two_blocks_holds]; eauto using ranks_differ.
    - now apply two_threads_hold.
  Qed.
End Execution.
