(** The checker for proofs about asynchronous code, and its soundness ([certified_asynchronously]). *)

From Coq Require Import ZArith Bool List Relations Lia.
From Cuq Require Export Async.Lifetimes.
Import ListNotations.
Local Open Scope Z_scope.

Section Races.
  Context {A : asynchrony} {D : async_certificate} {k : kernel} {X : execution} {history : list event}.
  Hypothesis given_ : certified A D k X history.

  Local Notation C := (counts D).
  Local Notation G := (graph_of X).
  Local Notation ds := (steps (counted_steps C k)).
  Local Notation c := (at_launch X).
  Local Notation stands := (@stands D X).
  Local Notation ordered := (ordered A X history).

  Lemma access_label e s kind q b n : shape_at X e = Accessing s kind q b n ->
    footprint_of G e = Some (Footprint (place_for (thread_of e) b) (operand_at X e 1) n) /\ kind_of G e = Some kind /\
    strength_of G e = q /\ buffer_at X e = Some b /\ access_site X e = Some s.
  Proof.
    intros Shape. generalize (shape_inverse X e). rewrite Shape.
    unfold footprint_of, kind_of, strength_of, buffer_at, access_site.
    cbn. now intros (? & ? & ->).
  Qed.

  Lemma covers_shape e p byte : covers G e p byte -> exists s kind q b n, shape_at X e = Accessing s kind q b n.
  Proof.
    intros (? & Footprint & _). revert Footprint. unfold footprint_of, shape_at. cbn.
    destruct (action_at X e) as [[]|]; try easy. cbn. eauto 6.
  Qed.

  Lemma access_is_prompt e p byte : covers G e p byte -> ~ deferred X e.
  Proof. intros (? & ? & ? & ? & ? & Shape)%covers_shape. apply prompt_shape. now rewrite Shape. Qed.

  Lemma cause_orders e f : overlap G e f -> queue_of A X e = None -> in_async_proxy (queue_of A X f) = false ->
    cause G e f -> ordered e f.
  Proof.
    intros (p & byte & Prompt%access_is_prompt & _) Plain Generic Cause. unfold Asynchrony.ordered, crosses_proxies.
    rewrite Generic, andb_false_r. unfold over_before, finished, leads_or_is.
    destruct Cause as [| (r & Observes & ?)]; [exists e; auto 7 using base_leads | exists r].
    split; [auto 6 | right; apply base_leads; [| assumption]]. apply clos_trans_tn1 in Observes.
    destruct Observes as [? [(? & ? & Covers & _) _] | ? ? [(? & ? & Covers & _) _]]; eapply access_is_prompt, Covers.
  Qed.

  Lemma race_symmetric e f : asynchronous_race A X history e f -> asynchronous_race A X history f e.
  Proof.
    intros (? & (p & byte & ? & ?) & ? & Atomic & ? & ?). split; [auto|]. split; [now exists p, byte|].
    repeat apply conj; try tauto.
    intros (? & ? & (? & ? & Footprints) & ?). apply Atomic. repeat apply conj; auto; [intuition | symmetry; auto].
  Qed.

  Section Pair.
    Variables (e f : event) (s s' : site) (kind kind' : Event.kind) (q q' : strength) (b : buffer) (n n' : Z).
    Hypotheses (first_shape : shape_at X e = Accessing s kind q b n) (second_shape :
      shape_at X f = Accessing s' kind' q' b n').
    Hypothesis overlaps : overlap G e f.
    Variables (v : valuation) (T U : fields).
    Hypotheses (first_stands : stands v T e) (second_stands : stands v U f).

    Lemma crosses_shape : crosses A (shape_at X e) (shape_at X f) = crosses_proxies A X e f.
    Proof. unfold crosses_proxies. now rewrite !queue_shape. Qed.

    Lemma runs_before_holds d d' : shape_described d = shape_at X e -> shape_described d' = shape_at X f -> po G e f ->
      holds c v (stamped_before (stamped D) T U d d') -> ~ ordered e f -> holds c v (runs_before A D T U d d').
    Proof.
      unfold runs_before, program_orders, crosses. intros -> -> Order Stamped Unordered. rewrite <- !queue_shape.
      autorewrite with formulas. repeat split; [| assumption | eapply counted_before; eassumption].
      destruct (queue_of A X e) eqn:Queue, (in_async_proxy (queue_of A X f)) eqn:Proxy; try reflexivity.
      destruct Unordered. apply cause_orders; try assumption. left. apply t_step. auto.
    Qed.

    Lemma route_orders O e0 e1 S p : causal O = true ->
      (crosses A (shape_at X e) (shape_at X f) = true -> spanned O = Some b) ->
      e0 = e /\ e1 = f \/ e0 = f /\ e1 = e -> @aimed_at A D X history O e0 e1 v S p f ->
      holds c v (ordered_by A D T (shape_at X e) (shape_at X f) S) -> ordered e f.
    Proof.
      intros Causal Spanned Ends (_ & Reaches & Fence & _). unfold ordered_by, Asynchrony.ordered.
      rewrite crosses_shape in *.
      intros [Fenced%holds_stated Over]%both_holds. destruct (crosses_proxies A X e f).
      - destruct (over_at_sound given_ _ _ _ _ _ (causal O) _ first_stands (Fence Fenced))
          as (w & ? & (guard & Guard & ? & ? & ?) & _);
          [intros ? ?; apply through_fence_earlier | assumption |].
        unfold is_guard in Guard. rewrite Spanned, Causal in * by reflexivity. exists guard. rewrite operation_shape.
        destruct (shape_at X guard) as [| ? op | | | |]; try discriminate. exists op, b.
        repeat apply conj; try easy; [eapply access_label, second_shape | now exists w | intuition congruence].
      - rewrite Causal in Reaches. apply (over_at_before given_ _ _ _ _ _ _ _ first_stands Reaches Over).
    Qed.

    Lemma overlap_shape : place_for (thread_of e) b = place_for (thread_of f) b /\
      operand_at X e 1 < operand_at X f 1 + n' /\ operand_at X f 1 < operand_at X e 1 + n.
    Proof.
      destruct overlaps as (p & byte & (x & First & ? & ?) & (y & Second & ? & ?)).
      rewrite (proj1 (access_label _ _ _ _ _ _ first_shape)) in First.
      rewrite (proj1 (access_label _ _ _ _ _ _ second_shape)) in Second.
      injection First as <-. injection Second as <-. cbn in *. split; [congruence | lia].
    Qed.

    Lemma atomic_alike_sound : e <> f -> atomic_alike A (shape_at X e) (shape_at X f) = true ->
      operand_at X e 1 = operand_at X f 1 -> atomic_together A X e f.
    Proof.
      intros Differs Alike Offset. unfold atomic_together, strong, morally_strong, sees. rewrite !queue_shape.
      destruct (access_label _ _ _ _ _ _ first_shape) as (-> & _ & -> & _), (access_label _ _ _ _ _ _ second_shape)
        as (-> & _ & -> & _).
      destruct (happens_launched _ _ (executed given_) _ (proj1 first_stands)) as [Gpu _].
      destruct (happens_launched _ _ (executed given_) _ (proj1 second_stands)) as [Gpu' _].
      rewrite (proj1 overlap_shape), Offset. rewrite first_shape, second_shape in *. cbn [atomic_alike] in Alike.
      destruct q as [| ? among], q' as [| ? among']; try discriminate. do 2 (destruct (queue_in _ _); try discriminate).
      rewrite !andb_true_iff, Z.eqb_eq, queue_eqb_eq in Alike. destruct Alike as [[[? ?] ->] ->].
      repeat apply conj; try congruence. right.
      split; do 2 eexists; (split; [reflexivity|]); [destruct among | destruct among']; cbn; (easy || congruence).
    Qed.
  End Pair.

  Lemma gated_pair_is_ordered e f d d' v0 v1 s s' : In (d, d') (pairs_of ds) ->
    fits_step C X e d v0 -> fits_step C X f d' v1 -> stamped_in_order C (stamped D) X e f d d' v0 v1 ->
    stamped_in_order C (stamped D) X f e d' d v1 v0 ->
    access_site X e = Some s -> access_site X f = Some s' -> is_gated A D s s' || is_gated A D s' s = true ->
    ~ asynchronous_race A X history e f.
  Proof.
    intros Paired Fits Fits' Stamped Stamped' Site Site' Gated
      (Differs & Overlaps & Writes & Atomic & Unordered & Unordered').
    pose proof Overlaps as (p & byte & Covers & Covers'). assert (Overlaps' : overlap G f e) by now exists p, byte.
    destruct (covers_shape _ _ _ Covers) as (s0 & kind & q & b & n & Shape).
    destruct (covers_shape _ _ _ Covers') as (s1 & kind' & q' & b' & n' & Shape').
    destruct (access_label _ _ _ _ _ _ Shape) as (Footprint & Kind & _ & _ & ?).
    destruct (access_label _ _ _ _ _ _ Shape') as (Footprint' & Kind' & _ & _ & ?).
    replace s0 with s in * by congruence. replace s1 with s' in * by congruence.
    assert (b' = b) as ->.
    { destruct Covers as (x & First & Place & _), Covers' as (y & Second & Place' & _). rewrite Footprint in First.
      rewrite Footprint' in Second. injection First as <-. injection Second as <-. destruct b, b'; cbn in *; congruence.
      }
    assert (Described : shape_described d = shape_at X e) by apply Fits.
    assert (Described' : shape_described d' = shape_at X f) by apply Fits'.
    destruct (obliged_at given_ (race_obligation A D d d' b n n') e f v0 v1)
      as (v & [Shows Shows'] & First & Second & Aims);
      auto using (all_ready given_).
    { apply in_or_app. right. apply in_flat_map. exists (d, d'). split; [assumption|]. unfold race_obligations.
      cbn [fst snd].
      rewrite Described, Described', Shape, Shape', Gated. unfold writes in Writes. rewrite Kind, Kind' in Writes.
      replace (buffer_beq b b) with true by (destruct b; cbn; lia). destruct kind, kind'; cbn; tauto. }
    cbn [race_obligation supposed aim] in Aims. rewrite Described, Described' in Aims.
    destruct Aims as (S & w & o & Holds & Aimed).
    - destruct (overlap_shape _ _ _ _ _ _ _ _ _ _ _ Shape Shape' Overlaps) as (Place & ? & ?).
      autorewrite with formulas.
      cbn [eval apply_binary]. rewrite (same_field First Second), (same_thread_stands given_ First Second),
        (stands_eval _ _ _ _ First), (stands_eval _ _ _ _ Second) by auto.
      repeat apply conj; try easy.
      + destruct b; try easy. apply (same_field First Second); [auto | now injection Place].
      + intros []. eapply Atomic, atomic_alike_sound; eassumption.
      + intros [|]%(in_either_order First Second); [left | right | assumption];
          [eapply (runs_before_holds e f) | eapply (runs_before_holds f e)]; eauto.
    - pose proof (proj1 Aimed) as Origin.
      destruct (to_first S); [rewrite Origin in Aimed; apply Unordered' | rewrite (proj2 Origin) in Aimed;
        apply Unordered];
        eapply route_orders; try eassumption; auto; cbn [race_obligation spanned]; rewrite Described, Described';
          intros ->;
        now rewrite ?orb_true_r.
  Qed.

  Theorem no_asynchronous_race e f :
    (race G e f -> exists s s', access_site X e = Some s /\ access_site X f = Some s' /\
      is_gated A D s s' || is_gated A D s' s = true) ->
    ~ asynchronous_race A X history e f.
  Proof.
    intros Barriers Race. pose proof Race as (Differs & Overlaps & Writes & Atomic & Unordered & Unordered').
    pose proof Overlaps as (p & byte & (s & ? & ? & ? & ? & Shape)%covers_shape &
      (s' & ? & ? & ? & ? & Shape')%covers_shape).
    destruct (access_label _ _ _ _ _ _ Shape) as (_ & _ & _ & _ & Site), (access_label _ _ _ _ _ _ Shape')
      as (_ & _ & _ & _ & Site').
    assert (Happens : happens G e) by (apply shaped_happens; now rewrite Shape).
    assert (Happens' : happens G f) by (apply shaped_happens; now rewrite Shape').
    destruct (is_gated A D s s' || is_gated A D s' s) eqn:Gated.
    { pose proof (goals_refuted _ _ _ _ _ given_) as [Counting Stamping]%Forall_app.
      destruct (has_two_steps _ _ _ _ (executed given_) Stamping Counting e f Happens Happens')
        as (d & d' & v & v' & [Step Fits] & [Step' Fits'] & ? & ?).
      destruct (pairs_of_complete _ _ _ Step Step'); [| rewrite orb_comm in Gated; apply race_symmetric in Race];
        revert Race; eapply gated_pair_is_ordered; eassumption. }
    assert (queue_of A X e = None /\ queue_of A X f = None) as [Plain Plain'].
    { rewrite !queue_shape, Shape, Shape'. unfold is_gated in Gated. cbn [queue_in].
      destruct (queue_at A s), (queue_at A s'); try easy. now rewrite orb_true_r in Gated. }
    assert (Uncaused : ~ cause G e f) by (intros Cause; apply Unordered, cause_orders; now rewrite ?Plain').
    assert (Uncaused' : ~ cause G f e).
    { intros Cause. apply Unordered', cause_orders; rewrite ?Plain; try easy.
      now apply race_symmetric in Race as (_ & ? & _). }
    assert (Threads : thread_of e <> thread_of f).
    { intros Same. destruct (lt_eq_lt_dec (index_of e) (index_of f)) as [[] |];
        [apply Uncaused | now apply Differs, same_event | apply Uncaused']; left; apply t_step; left; repeat split;
          auto. }
    destruct Barriers as (? & ? & ? & ? & ?); [| congruence]. repeat apply conj; try assumption.
    intros Strong. apply Atomic. pose proof Strong as (_ & [| [(? & ? & ? & _) (? & ? & ? & _)]] & _); [easy|].
    unfold atomic_together, strong. intuition congruence.
  Qed.
End Races.

Definition certifies_asynchronous (A : asynchrony) (k : kernel) (plain : certificate) (apart : list refutation)
    (D : async_certificate) (why : list refutation) : bool :=
  certifies (fun _ => is_gated A D) k plain apart && forallb well_made (gate_families D) &&
  all_refuted (describing_goals D k) why && all_met A D k.

Theorem certified_asynchronously A k plain apart D why :
  certifies_asynchronous A k plain apart D why = true -> asynchronously_safe A k /\ divergence_free k.
Proof.
  intros [[[[Converges Barriers]%certified_but_deferred Made]%andb_prop Goals%all_refuted_sound]%andb_prop
    Met]%andb_prop.
  split; [| assumption]. intros X history Runs. rewrite forallb_forall in Made.
  assert (Given : certified A D k X history) by now split. split.
  - intros e f. apply (no_asynchronous_race Given), Barriers, Runs.
  - apply (gates_well_used Given).
  - apply (gates_are_opened Given).
  - apply (hosts_are_alive Given).
  - apply (previous_grid_is_awaited Given).
Qed.
