(** Shared memory is there while others need it, and the previous grid has ended before its output is touched. *)

From Coq Require Import ZArith Bool List Relations Lia.
From Cuq Require Export Async.GateUse.
Import ListNotations.
Local Open Scope Z_scope.

Section Lifetimes.
  Context {A : asynchrony} {D : async_certificate} {k : kernel} {X : execution} {history : list event}.
  Hypothesis given_ : certified A D k X history.

  Local Notation C := (counts D).
  Local Notation ds := (steps (counted_steps C k)).
  Local Notation c := (at_launch X).
  Local Notation stands := (@stands D X).

  Lemma host_of_sound e host V : relies_on A X e host -> exists term relies,
    host_of A V (shape_at X e) = Some (term, relies) /\
    forall v, stands v V e -> eval c v term = host /\ holds c v relies.
  Proof.
    intros Relies. assert (Kinds : (exists s kind q b n, shape_at X e = Accessing s kind q b n) /\ gate_at X e = None \/
      exists g, gate_at X e = Some g /\ host = owner g /\ host <> block (thread_of e)).
    { revert Relies. unfold relies_on, gate_at, operation_at, shape_at.
      destruct (action_at X e) as [[]|]; cbn; eauto 9. }
    destruct Kinds as [[(s & kind & q & b & n & Shape) NoGate] | (g & Gate & -> & Peer)].
    - pose proof (shape_inverse X e) as Action. unfold relies_on in Relies. rewrite queue_shape, NoGate in Relies.
      rewrite Shape in *. destruct Action as (? & ? & Action). rewrite Action in Relies. cbn [host_of]. destruct b.
      + destruct Relies as (share & -> & -> & Why). do 2 eexists. split; [reflexivity|]. intros v Shown.
        autorewrite with formulas. cbn [eval apply_binary]. now rewrite !(stands_eval _ _ _ _ Shown) by auto.
      + destruct Relies as [-> ->]. do 2 eexists. split; [reflexivity|]. intros v Shown.
        now rewrite (stands_eval _ _ _ _ Shown) by auto.
      + now destruct Relies as (? & ? & _).
    - pose proof (gates_in_reach _ _ _ (gates_well_used given_) _ _ Gate) as Reach. rewrite operation_shape in Reach.
      destruct (shape_at X e) as [| ? [| | [] | | | | | | | |] | | | |]; try contradiction.
      cbn [host_of operation_in] in *.
      destruct (Z.eqb_spec (cluster_size A) 1) as [One |];
        [unfold in_one_cluster in Reach; now rewrite One, !Z.div_1_r in Reach|].
      do 2 eexists. split; [reflexivity|]. intros v Shown. unfold owner_in. autorewrite with formulas.
      cbn [eval apply_binary].
      rewrite !(stands_eval _ _ _ _ Shown) by auto. apply gate_inverse in Gate as (_ & Owner & _).
      now rewrite Owner in *.
  Qed.

  Lemma below_holds v e g : holds c v (below e g) -> 0 <= eval c v e < eval c v (volume_term g).
  Proof. unfold below. now autorewrite with formulas. Qed.

  Theorem hosts_are_alive e host : relies_on A X e host ->
    in_one_cluster (cluster_size A) host (block (thread_of e)) /\ has_started A X history host e /\
      outlasts A X history host e.
  Proof.
    intros Relies. destruct (host_of_sound _ _ first Relies) as (term & relies & Host & Meaning).
    destruct (described given_ e) as (d & Fits & Shape); [apply shaped_happens; now destruct (shape_at X e)|].
    assert (Own : incl (lifetime_obligations A D ds d) (obligations A D ds))
      by (intros O ?; apply (own_obligations d); [apply Fits | auto]).
    unfold lifetime_obligations in Own. rewrite Shape, Host in Own. pose proof (all_ready given_) as Ready.
    destruct (always_holds given_ _ _ e (Own _ (in_eq _ _)) Fits (Ready e)) as (v & Shown & Claim).
    destruct (Meaning v Shown) as [Term Holds]. apply (proj1 (implies_holds _ _ _ _) Claim) in Holds. clear Claim.
    unfold host_claim in Holds. autorewrite with formulas in Holds.
    destruct Holds as (Cluster%holds_eq & InGrid%below_holds & InBlock%below_holds & _).
    cbn [eval apply_binary] in Cluster.
    rewrite (stands_about _ _ _ _ Shown) in InBlock. rewrite Term in *.
    rewrite (stands_eval _ _ _ _ Shown) in Cluster by auto.
    split; [exact Cluster | split].
    - destruct (Z.eq_dec host (block (thread_of e))); [exists e; unfold leads_or_is; auto|].
      destruct (preceded_holds given_ _ _ _ _ _ e e (Own _ (in_cons _ _ _ (in_eq _ _))) Fits Fits (Ready e))
        as (w & First & _ & Aim).
      destruct (Meaning w First) as [Term' ?]. destruct Aim as (S & s & Reaches & Block%holds_eq).
      { autorewrite with formulas. now rewrite Term', (stands_eval _ _ _ _ First) by auto. }
      rewrite Term', (stands_eval _ _ _ _ (reached _ _ _ _ Reaches)) in Block by auto.
      exists s. split; [exact Block | right; eapply reaches_in_time; eassumption].
    - intros Returned. set (keeper := Thread 0 host (value_about C X e (keeper_for D (shape_at X e)))).
      destruct (returned_at X keeper) as (r & Thread & Returns); [now apply Returned|].
      destruct (described given_ r) as (d' & Fits' & Shape'); [apply shaped_happens; now rewrite Returns|].
      destruct (host_of_sound _ _ second Relies) as (term' & relies' & Host' & Meaning').
      edestruct (preceded_holds given_ d' d) with (e := r) (f := e) as (w & First & Second & Aim);
        [| easy | easy | easy |].
      { apply Own. do 2 right. apply in_flat_map. exists d'. split; [apply Fits'|]. unfold outlived.
        rewrite Shape, Host', Shape', Returns. now left. }
      destruct (Meaning' w Second) as [Term' ?]. destruct Aim as (S & s & Reaches & Over).
      { autorewrite with formulas. rewrite (same_thread_stands given_ First Second).
        rewrite Term', (stands_about _ _ _ _ Second), !(stands_eval _ _ _ _ First) by auto.
        cbn [profile given]. repeat split; try now rewrite ?Thread. intros Same.
        destruct (in_either_order First Second Same) as [(_ & Happens & _ & Later) |];
          [intros ->; now rewrite Returns in Host | exfalso | eapply counted_before; eassumption].
        generalize (shape_inverse X r). rewrite Returns. intros Action. unfold happens in Happens. cbn in Happens.
        destruct (action_at X e) eqn:Other; [| easy].
        pose proof (returns_last k X (executed given_) _ _ _ Action Other (eq_sym Same)). lia. }
      exists r. generalize (shape_inverse X r). rewrite Returns, Thread. repeat split; [assumption|].
      apply (over_at_before given_ _ _ _ _ _ _ _ Second Reaches Over).
  Qed.

  Theorem previous_grid_is_awaited e id : buffer_at X e = Some (Global id) -> In id (unready A) ->
    exists w, operation_at X w = Some AwaitPrevious /\ leads A X history true w e.
  Proof.
    intros Buffer Unready. assert (exists s kind q n, shape_at X e = Accessing s kind q (Global id) n)
      as (? & ? & ? & ? & Accesses).
    { revert Buffer. unfold buffer_at, shape_at. destruct (action_at X e) as [[]|]; intros [= ->]; cbn; eauto. }
    destruct (described given_ e) as (d & Fits & Shape); [apply shaped_happens; now rewrite Accesses|].
    edestruct (preceded_holds given_ d d) with (e := e) (f := e) as (v & _ & _ & Aim);
      [| easy | easy | apply (all_ready given_) |].
    { apply (own_obligations d); [apply Fits | do 2 right]. unfold readiness_obligations. rewrite Shape, Accesses.
      rewrite (proj2 (existsb_exists _ _)); [now left | eauto using Z.eqb_refl]. }
    destruct Aim as (S & w & Reaches & Waits%holds_stated); [constructor|].
    rewrite (reached_shape _ _ _ _ Reaches) in Waits.
    exists w. generalize (reaches_promptly _ _ _ _ Reaches). rewrite operation_shape.
    destruct (shape_at X w) as [| ? [] | | | |]; try discriminate. auto.
  Qed.
End Lifetimes.
