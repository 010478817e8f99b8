(** Proofs that no events fit a list of statements. A script applies rules and leaves goals for [Arith].
    It may cite earlier claims, and its own claim for events of smaller measure. *)

From Coq Require Import ZArith Bool List Lia.
From Cuq Require Import Kernel.Safety Proof.Generator.
From Cuq Require Export Protocol.Valid.
Import ListNotations.
Local Open Scope Z_scope.

(** Each acts on the first open branch. *)
Inductive command :=
| Close
| Apply (r : rule)
| Cite (claim : nat) (events : list nat)    (* by its place in the list of claims *)
| Descend (events : list nat).

Record claim := Claim { impossible : list term; measure : term; script : list command }.

(** Positions from [size] on are free. *)
Record branch := Branch { size : nat; supposed : list term }.

Definition span_of (l : list term) : nat := list_max (map span l).

Definition extend (b : branch) (more : list term) : branch :=
  Branch (Nat.max (size b) (span_of more)) (more ++ supposed b).

Definition settle (n : nat) (i : nat) : nat := match i with O => n | S O => S n | S (S i) => i end.

Definition at_events (events : list nat) : term -> term := relocate (fun i => nth i events O).

Section Script.
  Variable alternatives : rule -> list (list term).
  Variable earlier_claims : list (list term).
  Variable current : claim.

  Definition successors (c : command) (b : branch) : list branch :=
    match c with
    | Close => [b]
    | Apply r =>
        let options := alternatives r in
        if forallb (fun option => span_of option <=? 2 + size b)%nat options
        then map (fun option => extend b (map (relocate (settle (size b))) option)) options
        else [b]
    | Cite n events => [extend b [Not (at_events events (all_of (nth n earlier_claims [Num 0])))]]
    | Descend events =>
        let smaller := at_events events (measure current) in
        [extend b [Not (Num 0 <= smaller /\ smaller < measure current /\
          at_events events (all_of (impossible current)))]]
    end.

  Fixpoint leaves (commands : list command) (open : list branch) : list branch :=
    match commands, open with
    | Close :: rest, b :: others => b :: leaves rest others
    | c :: rest, b :: others => leaves rest (successors c b ++ others)
    | _, _ => open
    end.

  Definition root : branch := Branch (span_of (measure current :: impossible current)) (impossible current).
End Script.

Fixpoint claims_leaves (alternatives : rule ->
  list (list term)) (earlier_claims : list (list term)) (claims : list claim) : list branch :=
  match claims with
  | [] => []
  | c :: rest =>
      leaves alternatives earlier_claims c (script c) [root c] ++ claims_leaves alternatives (earlier_claims ++
        [impossible c]) rest
  end.

Lemma span_of_bound l n : (span_of l <= n)%nat <-> Forall (fun t => span t <= n)%nat l.
Proof. unfold span_of. now rewrite list_max_le, Forall_map. Qed.

Section Soundness.
  Variables (S : interpretation) (alternatives : rule -> list (list term)).
  Hypothesis rules_valid : forall W r, real S W -> @valid S W (alternatives r).

  Definition never (statements : list term) : Prop := forall W, real S W -> ~ Forall (states S W) statements.

  Section Claim.
    Variables (earlier_claims : list (list term)) (current : claim) (bound : Z).
    Hypothesis earlier_hold : Forall never earlier_claims.
    Hypothesis smaller_hold :
      forall W, real S W -> 0 <= value S W (measure current) < bound -> ~ Forall (states S W) (impossible current).

    Record inhabits (b : branch) (W : world) : Prop := {
      is_real : real S W;
      within_size : (span_of (measure current :: supposed b) <= size b)%nat;
      at_bound : value S W (measure current) = bound;
      all_true : Forall (states S W) (supposed b)
    }.

    Definition inhabited (b : branch) : Prop := exists W, inhabits b W.

    Lemma extend_inhabited b more W W' : inhabits b W -> real S W' -> (forall i, (i < size b)%nat -> W' i = W i) ->
      Forall (states S W') more -> inhabited (extend b more).
    Proof.
      intros [_ [small smaller]%span_of_bound%Forall_cons_iff same all] real' agree_ added. exists W'.
      assert (frame : forall t, (span t <= size b)%nat -> value S W' t = value S W t)
        by (intros t ?; apply value_frame; intros; apply agree_; lia).
      split; [assumption | | now rewrite frame |]; cbn [extend size supposed].
      - apply span_of_bound. constructor; [lia|]. apply Forall_app. rewrite <- span_of_bound in smaller.
        split; apply span_of_bound; lia.
      - apply Forall_app. split; [assumption|]. rewrite Forall_forall in *. intros t found.
        rewrite states_value, frame, <- states_value; auto.
    Qed.

    Lemma cited W events l : states S W (at_events events (all_of l)) ->
      Forall (states S (fun i => W (nth i events O))) l.
    Proof. intros holds_. apply states_all. revert holds_. now apply states_moved. Qed.

    Lemma successors_sound c b : inhabited b ->
      Exists inhabited (successors alternatives earlier_claims current c b).
    Proof.
      intros [W inside]. pose proof (is_real _ _ inside) as real_.
      assert (as_before : Exists inhabited [b]) by (left; now exists W).
      destruct c as [| r | n events | events]; cbn [successors]; [assumption | | |].
      - destruct (forallb _ _) eqn:small; [| assumption].
        destruct (rules_valid W r real_) as (x & y & real_x & real_y & (option & found & true_)%Exists_exists).
        apply Exists_map, Exists_exists. exists option. split; [assumption|].
        apply (proj1 (forallb_forall _ _) small), Nat.leb_le, span_of_bound in found.
        apply (extend_inhabited _ _ W (fun i =>
          if (i <? size b)%nat then W i else if (i =? size b)%nat then x else y) inside).
        + intros i. destruct (i <? size b)%nat, (i =? size b)%nat; auto.
        + now intros i ->%Nat.ltb_lt.
        + rewrite Forall_map. rewrite Forall_forall in *. intros t listed.
          apply (states_moved _ (joined x y W)); [| auto].
          specialize (found t listed). intros [|[|i]] ?; cbn [settle joined].
          * now rewrite Nat.ltb_irrefl, Nat.eqb_refl.
          * now rewrite (proj2 (Nat.ltb_ge _ _)), (proj2 (Nat.eqb_neq _ _)) by lia.
          * now rewrite (proj2 (Nat.ltb_lt _ _)) by lia.
      - left. apply (extend_inhabited _ _ W W inside); auto. constructor; [| easy]. intros holds_%cited.
        destruct (nth_in_or_default n earlier_claims [Num 0]) as [found | default];
          [| rewrite default in holds_; now apply Forall_inv in holds_].
        revert holds_. apply (proj1 (Forall_forall _ _) earlier_hold _ found). intros i. apply real_.
      - left. apply (extend_inhabited _ _ W W inside); auto. constructor; [| easy].
        intros (nonneg & smaller & holds_%cited).
        cbn [states] in nonneg, smaller. unfold at_events in *. rewrite value_relocate, (at_bound _ _ inside) in *.
        revert holds_. apply smaller_hold; [intros i; apply real_ | now split].
    Qed.

    Lemma leaves_sound commands : forall open,
      Exists inhabited open -> Exists inhabited (leaves alternatives earlier_claims current commands open).
    Proof.
      induction commands as [| c rest step]; [trivial|]. intros [| b others] some; [now destruct c|].
      assert (Exists inhabited (successors alternatives earlier_claims current c b ++ others)).
      { apply Exists_app. apply Exists_cons in some as [|]; auto using successors_sound. }
      destruct c; try now apply step. apply Exists_cons in some as [|]; [left | right]; auto.
    Qed.
  End Claim.

  Lemma claim_sound earlier_claims c : Forall never earlier_claims ->
    Forall (fun b => never (supposed b)) (leaves alternatives earlier_claims c (script c) [root c]) ->
      never (impossible c).
  Proof.
    intros earlier_hold closed.
    assert (step : forall W, (forall W', real S W' -> 0 <= value S W' (measure c) < value S W (measure c) ->
                                ~ Forall (states S W') (impossible c)) -> real S W ->
                                  ~ Forall (states S W) (impossible c)).
    { intros W smaller real_ all.
      destruct (proj1 (Exists_exists _ _) (leaves_sound _ c _ earlier_hold smaller (script c) [root c] ltac:(left;
        exists W; now split)))
        as (b & found & W' & [real' _ _ true_]).
      exact (proj1 (Forall_forall _ _) closed b found W' real' true_). }
    intros W. induction W as [W smaller] using (well_founded_induction (Wf_nat.well_founded_ltof _ (fun W =>
      Z.to_nat (value S W (measure c))))).
    apply step. intros W' real' range. apply smaller; [unfold Wf_nat.ltof; lia | assumption].
  Qed.

  Theorem claims_sound claims : forall earlier_claims, Forall never earlier_claims ->
    Forall (fun b => never (supposed b)) (claims_leaves alternatives earlier_claims claims) ->
    Forall (fun c => never (impossible c)) claims.
  Proof.
    induction claims as [| c rest step]; [constructor|].
    intros earlier_claims earlier_hold [first others]%Forall_app.
    apply claim_sound in first; [| assumption]. constructor; [assumption|]. revert others. apply step, Forall_app.
    auto.
  Qed.
End Soundness.
