(** What the proofs about reads and about shuffles share: the meaning of claims, and where a partner has got to. *)

From Coq Require Import ZArith Bool List Lia.
From Cuq Require Export Proof.Ordering Proof.Convergence Init.Goals.
Import ListNotations.
Local Open Scope Z_scope.

(** * Claims *)

Definition claimed (C : certificate) (L : launch) (t : thread) (s : site) (value : Z) : Prop :=
  holds (context_of L t) (fun _ => 0) (claim_at C s (Const value)).

Lemma claim_at_eval C s c v x c' v' x' :
  (forall i, (i < watched_index)%nat -> argument c i = argument c' i) ->
  (forall g, g <> ThreadIdx -> special c g = special c' g) -> eval c v x = eval c' v' x' ->
  eval c v (claim_at C s x) = eval c' v' (claim_at C s x').
Proof.
  intros Arguments Geometry Value. unfold claim_at, instance. destruct (lookup s _) as [claim|]; [| reflexivity].
  induction claim as [| | i | [] a | | | | |]; cbn [rename eval]; try congruence; try now rewrite Geometry.
  - destruct (Nat.ltb_spec i watched_index); cbn [eval]; auto.
  - now rewrite IHclaim1, IHclaim2, IHclaim3.
Qed.

Lemma claim_holds C L t s v x :
  holds (context_of L t) v (claim_at C s x) <-> claimed C L t s (eval (context_of L t) v x).
Proof. unfold claimed, holds.
now rewrite (claim_at_eval C s _ v x (context_of L t) (fun _ => 0) (Const (eval (context_of L t) v x))). Qed.

Lemma rank_of_lane_eval k L t v lane : admits k L ->
  eval (context_of L t) v (rank_of_lane lane) = 32 * warp_of t + eval (context_of L t) v lane.
Proof. intros Admits. unfold rank_of_lane, warp_term. cbn [eval]. now rewrite (rank_term_eval k). Qed.

Lemma each_with_sound {A} goals_for l (a : A) : In a l -> forall conditions,
  Forall contradictory (each_with conditions goals_for l) -> exists e, Forall contradictory (goals_for e a).
Proof. induction l as [| first l IH]; [easy|]. intros [-> | Later] conditions [Here Rest]%Forall_app; eauto. Qed.

(** * Partners *)

Section Partners.
  Variables (k : kernel) (X : execution) (V : view) (setting : list expr) (counted : collective -> bool).
  Local Notation L := (launch_of X).
  Local Notation ds := (steps (description_of k V)).

  Hypothesis executed : executes X k.
  Hypothesis thread_goals_hold : Forall contradictory (thread_goals k V (description_of k V)).
  Hypothesis phase_goals_hold : Forall contradictory (phase_goals V ds setting counted).

  Variables t u : thread.
  Hypothesis partnered : partners X setting t u.

  Let described_at_of := last_described k X V executed thread_goals_hold.

  Lemma phases_behind_holds op past m a v past' m' b w :
    described_at k X V t past m a v -> described_at k X V u past' m' b w ->
    apply_binary op (Z.of_nat (count V past')) (Z.of_nat (count V past)) <> 0 ->
    jointly L t u v w (phases_behind op a b).
  Proof.
    intros First Second Behind. unfold phases_behind.
    destruct (ghost_term _ (earlier a)) eqn:A, (ghost_term _ (earlier b)) eqn:B; try discriminate.
    unfold jointly, holds. cbn [if_known eval]. rewrite of_first_eval, of_second_eval.
    rewrite (earlier_right _ _ _ _ _ _ First _ _ A), (earlier_right _ _ _ _ _ _ Second _ _ B).
    cbn [store_of]. now rewrite !boundaries_counted.
  Qed.

  (** If [t] has passed boundary [n], then [u] has come to it, or has returned early. *)
  Theorem partner_came P if_early past m n :
    Forall contradictory (leaving_goals P V ds setting if_early) -> begins k X t (past ++ [m]) ->
      (n < count V past)%nat ->
    exists past' m' b w, begins k X u (past' ++ [m']) /\ described_at k X V u past' m' b w /\
      (at_boundary V m' = true /\ count V past' = n \/
       (count V past' <= n)%nat /\ exists early, Forall contradictory (if_early early b) /\
         forall v, jointly L t u v w early).
  Proof.
    intros Goals Begins Passed. pose proof partnered as [Launched Launched' _ Placed _].
    destruct (has_log _ _ executed u) as [log Log]. pose proof (begins_all _ _ _ _ Log) as Begins'.
    destruct (Nat.lt_ge_cases n (count V log)) as [(past' & m' & rest & -> & Boundary & Count)%nth_boundary | Behind].
    { apply begins_with in Begins'. destruct (described_at_of _ _ _ Launched' Begins') as (b & w & Seen). eauto 9. }
    assert (Returns : In Returned (map performed log)).
    { destruct (nth_boundary V past (count V log)) as (before & boundary & between & -> & Boundary & Count); [lia|].
      rewrite <- app_assoc in Begins. simpl in Begins.
      destruct (between ++ [m]) as [| next more] eqn:Later; [now destruct between|].
      apply (passed_alone _ _ _ _ _ executed thread_goals_hold phase_goals_hold u t log before boundary next); auto.
      apply (begins_app _ _ _ _ more). now rewrite <- app_assoc. }
    apply in_map_iff in Returns as (m' & Performed & (past' & rest & ->)%in_split). apply begins_with in Begins'.
    rewrite count_app in Behind. destruct (described_at_of _ _ _ Launched' Begins') as (b & w & Seen).
    exists past', m', b, w. do 2 (split; [assumption|]). right. split; [lia|].
    apply (each_with_sound _ _ b) in Goals as [stays [Goals Early]%Forall_app].
    - enough (Gone : ~ holds (context_of L u) w stays).
      { destruct (is_constant 1 stays) eqn:Always; [rewrite (is_constant_eq _ _ Always) in Gone; now destruct Gone|].
        eexists. split; [exact Early|]. intros v. unfold jointly, holds. rewrite of_second_eval.
        now apply holds_negation. }
      intros Stays. destruct (nth_boundary V past (count V past')) as (before & boundary & between & ->
        & Boundary & Count); [lia|].
      apply begins_app, begins_with in Begins. destruct (described_at_of _ _ _ Launched Begins) as (a & v & First).
      apply (Forall_each _ _ _ a) in Goals; [| eauto using described_boundary].
      apply (in_one_phase_sound _ _ executed _ thread_goals_hold _ _ _ Placed _ _ _ _ _ _ _ _ _ Goals First Seen);
        [| repeat constructor; unfold jointly, holds; now rewrite of_second_eval].
      eapply (agreement _ _ _ _ _ executed thread_goals_hold phase_goals_hold); eauto using begins_app.
    - apply filter_In. split; [apply Seen|]. pose proof (is_faithful _ _ _ _ _ _ _ _ Seen) as Doing.
      unfold faithful in Doing. rewrite Performed in Doing. unfold is_return.
      now rewrite (same_statement _ _ _ _ _ _ Seen), Doing.
  Qed.
End Partners.
