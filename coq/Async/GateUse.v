(** The obligations about gates make every operation go as it claims, so gates are opened first and never misused. *)

From Coq Require Import ZArith Bool List Relations Lia.
From Cuq Require Export Async.Aims.
Import ListNotations.
Local Open Scope Z_scope.

Lemma sum_of_roster weight ps : sum_of weight (roster ps) =
  fold_right (fun p rest => Z.of_nat (length (ranks_of p)) * weight p + rest) 0 ps.
Proof.
  induction ps as [| p ps IH]; [reflexivity|]. unfold roster in *. cbn [flat_map fold_right]. rewrite sum_app, IH.
  f_equal.
  induction (ranks_of p) as [| r l Each]; [reflexivity|]. cbn [map length]. rewrite sum_cons, Each. cbn [fst]. lia.
Qed.

Section GateUse.
  Context {A : asynchrony} {D : async_certificate} {k : kernel} {X : execution} {history : list event}.
  Hypothesis given_ : certified A D k X history.

  Local Notation C := (counts D).
  Local Notation G := (graph_of X).
  Local Notation ds := (steps (counted_steps C k)).
  Local Notation c := (at_launch X).
  Local Notation leads := (leads A X history).
  Local Notation claimed := (phase_of C X).
  Local Notation stands := (@stands D X).
  Local Notation reaches := (@reaches A D X history).
  Local Notation "e 'is' such" := (does such (shape_at X e) = true) (at level 70).

  Section Operation.
    Variables (e : event) (op : operation) (g : gate).
    Hypotheses (operation_ : operation_at X e = Some op) (gate_ : gate_at X e = Some g).
    Hypothesis is_ready : ready A C (gate_families D) X history e.

    Lemma its_obligations : exists d, @described_by D k X e d /\
      forall O, always d (gate_claim A D (shape_at X e) op) = O \/ In O (in_turn d op (gate_of g)) \/
        In O (once_open D d op (gate_of g)) \/ (exists d', In d' ds /\ In O (with_another A D d op (gate_of g) d')) ->
        In O (obligations A D ds).
    Proof.
      destruct (described given_ e (gate_happens _ _ _ gate_)) as (d & Fits & Shape). exists d. split; [assumption|].
      intros O Listed. apply (own_obligations d); [apply Fits | left]. unfold gate_obligations.
      rewrite Shape, <- operation_shape, operation_, (proj1 (proj1 (gate_inverse _ _ _) gate_)). cbn [In].
      now rewrite !in_app_iff, in_flat_map.
    Qed.

    Section Claim.
      Variable v : valuation.
      Hypothesis shown : stands v first e.

      Lemma first_eval f : is_given f = true \/ f = Phase -> eval c v (first f) = profile C X e f.
      Proof. now apply stands_eval. Qed.

      Lemma gate_eval term : eval c v (at_gate first term) = gate_value X g (claimed e) term.
      Proof. apply at_gate_eval; [assumption|]. intros f [<- | [<- | [<- | [<- | []]]]]; apply first_eval; auto. Qed.

      Lemma belongs_holds F : holds c v (belongs (shape_at X e) F) <-> in_family F g.
      Proof.
        unfold belongs, in_family. autorewrite with formulas. rewrite within_holds, is_kind_iff, first_eval by auto.
        apply gate_inverse in gate_ as (-> & _ & ->). cbn. intuition congruence.
      Qed.

      Lemma if_active_eval p term :
        eval c v (if_active p term) = if takes_part X g (claimed e) p then eval c v term else 0.
      Proof.
        unfold if_active, takes_part. rewrite <- gate_eval. now destruct (active p) as [[| [] |] | | | | | | | |].
      Qed.

      Lemma sum_eval weight value F : (forall p, eval c v (weight p) = value p) ->
        eval c v (sum_term weight (parts F)) = sum_of value (roster_at X F g (claimed e)).
      Proof.
        intros Weight. unfold roster_at, sum_term. rewrite sum_of_roster.
        induction (parts F) as [| p ps IH]; [reflexivity|]. cbn [fold_right filter eval apply_binary].
        rewrite if_active_eval, Weight, IH. destruct (takes_part _ _ _ _); cbn [fold_right]; lia.
      Qed.

      Lemma in_range_holds F : holds c v (in_range F) -> traffic X F g (claimed e) <= 2 * largest_count.
      Proof.
        unfold in_range. autorewrite with formulas. erewrite sum_eval; [intros Range; exact Range|].
        intros p. unfold bytes_term, bytes_in. cbn [eval apply_binary]. rewrite gate_eval. lia.
      Qed.

      Lemma balance_holds F : holds c v (balance F) -> balanced X F g (claimed e).
      Proof.
        unfold balance. autorewrite with formulas. rewrite Forall_map, Forall_forall.
        rewrite (sum_eval _ arrivals_each), (sum_eval _ (bytes_in X g (claimed e)))
          by (intros; apply gate_eval || easy).
        intros (? & ? & Signs & _). repeat split; try assumption.
        intros p Sign%Signs. unfold bytes_term in Sign. autorewrite with formulas in Sign.
        now rewrite gate_eval, Z.ltb_lt in Sign.
      Qed.

      Lemma fits_family_holds F : holds c v (fits_family D (shape_at X e) op F) -> fits_in C X F g e op.
      Proof.
        assert (Operand : forall i, operand X e i = operand_at X e i) by (intros; apply operand_shape; congruence).
        destruct op as [| | ? ? ? leaving | ? ? [] | | | | | | |]; try easy; cbn [fits_family fits_in]; autorewrite
          with formulas;
          cbn [eval apply_binary]; rewrite ?Operand, ?first_eval by auto; try easy.
        intros (?%negb_true_iff & ? & ?%balance_holds & Range & (p & Part & Gives)%any_holds & _).
        do 3 (split; [assumption|]). split.
        { autorewrite with formulas in Range. destruct Range; auto using in_range_holds. }
        unfold gives, bytes_term in Gives. autorewrite with formulas in Gives.
        rewrite membership_holds in Gives. unfold holds in Gives. cbn [eval apply_binary] in Gives.
        rewrite !gate_eval, !first_eval in Gives by auto.
        exists p, (rank (thread_of e) - gate_value X g (claimed e) (part_shift p)).
        rewrite in_roster_at. unfold occupies, takes_part. rewrite truth_spec.
        cbn [profile given amount byte_count eval] in Gives. rewrite Z.sub_add. tauto.
      Qed.
    End Claim.

    Lemma claim_holds : (exists F, In F (gate_families D) /\ in_family F g) /\
      match op with
      | Signal (InMemory _) _ _ _ => in_one_cluster (cluster_size A) (owner g) (block (thread_of e))
      | _ => owner g = block (thread_of e)
      end /\ forall F, In F (gate_families D) -> in_family F g -> fits_in C X F g e op.
    Proof.
      destruct its_obligations as (d & Fits & Listed).
      destruct (always_holds given_ d _ e (Listed _ (or_introl eq_refl)) Fits is_ready) as (v & Shown & Claim).
      unfold gate_claim in Claim. autorewrite with formulas in Claim.
      destruct Claim as ((F & ? & ?%(belongs_holds _ Shown))%any_holds & Reach & Each & _). split; [eauto | split].
      - apply gate_inverse in gate_ as (_ & -> & _).
        destruct op as [| | [] | | | | | | | |]; apply holds_eq in Reach; unfold owner_in in Reach;
          cbn [eval apply_binary] in Reach;
          rewrite !(first_eval _ Shown) in Reach by auto; cbn [profile given peer] in Reach; (exact Reach || lia).
      - rewrite Forall_map, Forall_forall in Each. intros F' Fit%Each Belongs%(belongs_holds _ Shown).
        now apply (fits_family_holds _ Shown), (proj1 (implies_holds _ _ _ _) Fit).
    Qed.

    Lemma on_same_gate_holds v S s Q such : stands v first e -> reaches v S s Q ->
      holds c v (on_same_gate such (gate_of g) S) -> s is such /\ gate_at X s = Some g.
    Proof.
      unfold on_same_gate. intros Shown Reaches. rewrite (reached_shape _ _ _ _ Reaches).
      intros [[? ?%is_kind_iff]%holds_stated%andb_prop ?]%both_holds.
      split; [assumption|]. now apply (same_gate (reached _ _ _ _ Reaches) Shown).
    Qed.

    Lemma follows_previous_phase : is_signal op = true \/ (exists kind q, op = Await kind q true) -> 1 <= claimed e ->
      exists w, w is is_wait /\ gate_at X w = Some g /\ claimed e - 1 <= claimed w /\ leads false w e.
    Proof.
      intros Kind Later. destruct its_obligations as (d & Fits & Listed).
      assert (Own : In (after_previous_phase d (gate_of g)) (obligations A D ds)).
      { apply Listed. right. left. destruct Kind as [| (? & ? & ->)]; [destruct op; try discriminate|]; now left. }
      destruct (preceded_holds given_ _ _ _ _ _ e e Own Fits Fits is_ready)
        as (v & Shown & _ & (S & w & Reaches & Aim)).
      { autorewrite with formulas. now rewrite (first_eval _ Shown) by auto. }
      apply both_holds in Aim as [[]%(on_same_gate_holds _ _ _ _ _ Shown Reaches) Phase%holds_le].
      cbn [eval apply_binary] in Phase.
      rewrite (first_eval _ Shown), (stands_eval _ _ _ _ (reached _ _ _ _ Reaches)) in Phase by auto.
      exists w. eauto using reaches_in_time.
    Qed.

    Lemma arrival_shape s : is_arrival_at X g s <-> gate_at X s = Some g /\ s is is_arrival_now.
    Proof.
      apply and_iff_compat_l. rewrite operation_shape. split.
      - intros (? & ? & ? & Same). destruct (shape_at X s); try discriminate. now injection Same as ->.
      - destruct (shape_at X s) as [| ? [| | ? ? [] | | | | | | | |] | | | |]; try discriminate. cbn. eauto.
    Qed.

    Lemma follows_own_arrival kind q : op = Await kind q false -> exists own, latest_arrival X g e own /\
      claimed own = claimed e.
    Proof.
      intros Waits. destruct its_obligations as (d & Fits & Listed).
      assert (Own : In (after_own_arrival d (gate_of g)) (obligations A D ds))
        by (apply Listed; rewrite Waits; cbn; auto).
      destruct (preceded_holds given_ _ _ _ _ _ e e Own Fits Fits is_ready)
        as (v & Shown & _ & (S & own & Reaches & Aim)); [easy|].
      pose proof (reached _ _ _ _ Reaches) as Reached. autorewrite with formulas in Aim. cbn [eval apply_binary] in Aim.
      rewrite (same_field Reached Shown), (same_thread_stands given_ Reached Shown), (first_eval _ Shown),
        (stands_eval _ _ _ _ Reached) in Aim by auto. cbn [profile given] in Aim.
      destruct Aim as ([Arrives Gate]%(on_same_gate_holds _ _ _ _ _ Shown Reaches) & Phase & Thread & Count & _).
      exists own. split; [| assumption]. split; [split; [now apply arrival_shape|] |].
      - repeat split; [apply Reached | apply Shown | assumption|].
        pose proof (count_le C X gate_arrivals e own (eq_sym Thread)). lia.
      - intros other [[_ Other]%arrival_shape (_ & _ & Same & Before)].
        pose proof (count_lt C X gate_arrivals other e Same Before Other).
        pose proof (fun before => count_lt C X gate_arrivals own other ltac:(congruence) before Arrives). lia.
    Qed.

    Lemma follows_opening : is_opening op = false -> gate_of g <> Named ->
      exists o, o is is_opening /\ gate_at X o = Some g /\ leads false o e /\
        (leads true o e \/ exists f, f is is_open_fence /\ po G o f /\ leads false f e).
    Proof.
      intros Other Kind. destruct its_obligations as (d & Fits & Listed).
      assert (Own : In (after_opening D d (gate_of g)) (obligations A D ds)).
      { apply Listed. do 2 right. left. destruct (gate_of g), op; try easy; now left. }
      destruct (obliged given_ _ e e Own Fits Fits is_ready)
        as (v & Shown & _ & (S & o & ? & Aim & Origin & Reaches & _ & Fence));
        [easy | constructor|].
      destruct (to_first S); [cbn in Origin; subst | now destruct Origin].
      apply both_holds in Aim as [Way%holds_stated []%(on_same_gate_holds _ _ _ _ _ Shown Reaches)]. exists o.
      repeat split; eauto using reaches_in_time. cbn [after_opening preceded causal] in *.
      destruct (opens_fenced D); [right | left].
      - destruct Fence as (f & ? & Shape & ?); [now destruct (precedes S) | exists f; now rewrite Shape].
      - apply (reaches_promptly _ _ _ _ Reaches). now destruct (shape_at X o) as [| ? [] | | | |].
    Qed.

    Section Another.
      Variable f : event.
      Hypotheses (same_gate_ : gate_at X f = Some g) (another : e <> f).

      Lemma two_at_one_gate_hold v : stands v first e -> stands v second f ->
        Forall (holds c v) (two_at_one_gate D (shape_at X e) (shape_at X f)).
      Proof using given_ gate_ same_gate_ another.
        clear operation_ is_ready.
        intros First Second. unfold two_at_one_gate. autorewrite with formulas.
        rewrite (same_thread_stands given_ First Second).
        split; [now apply (same_gate First Second _ same_gate_) | split; [| easy]].
        intros [|]%(in_either_order First Second); [left | right | assumption]; eapply counted_before; eassumption.
      Qed.

      Lemma with_another_holds : match op with
        | Open _ => ~ f is is_opening
        | Close _ => leads false f e
        | Signal Named _ _ _ => f is is_signal -> thread_of e = thread_of f -> claimed e <> claimed f
        | _ => True
        end.
      Proof.
        destruct its_obligations as (d & Fits & Listed).
        destruct (described given_ f (gate_happens _ _ _ same_gate_)) as (d' & Fits' & Shape).
        assert (Own : incl (with_another A D d op (gate_of g) d') (obligations A D ds))
          by (intros O ?; apply Listed; do 3 right; exists d'; split; [apply Fits' | assumption]).
        pose proof (proj1 (proj1 (gate_inverse _ _ _) same_gate_)) as Kind. clear Listed.
        unfold with_another in Own. rewrite Shape, (proj2 (is_kind_iff _ _) Kind), (described_shape _ _ Fits) in Own.
        destruct op as [| | [] | | | | | | | |]; try exact I.
        - intros Opens. rewrite Opens in Own.
          destruct (never_holds given_ _ _ _ e f (Own _ (in_eq _ _)) Fits Fits' is_ready) as (v & ? & ? & []).
          now apply two_at_one_gate_hold.
        - destruct (preceded_holds given_ _ _ _ _ _ e f (Own _ (in_eq _ _)) Fits Fits' is_ready)
            as (v & ? & Second & (S & s & Reaches & Over)); [now apply two_at_one_gate_hold|].
          apply (over_at_before given_ _ _ _ _ _ _ _ Second Reaches Over). rewrite queue_shape.
          now destruct (shape_at X f).
        - intros Signals Thread Phase. rewrite Signals in Own.
          destruct (never_holds given_ _ _ _ e f (Own _ (in_eq _ _)) Fits Fits' is_ready) as (v & First & Second & []).
          constructor; [now apply (same_thread_stands given_ First Second)|].
          constructor; [apply (same_field First Second); auto | now apply two_at_one_gate_hold].
      Qed.
    End Another.

    Lemma is_as_claimed : as_claimed A C (gate_families D) X history e op g.
    Proof.
      pose proof follows_previous_phase. pose proof follows_own_arrival. pose proof with_another_holds as Others.
      split; try apply claim_holds.
      - destruct op as [| | | ? ? [] | | | | | | |]; eauto.
      - intros Other Kind. destruct (follows_opening Other Kind) as (o & ? & ? & ? & _). eauto.
      - intros f Gate Differs. specialize (Others f Gate Differs). now destruct op.
    Qed.
  End Operation.

  Let phases := phases_right A C (gate_families D) k X history (runs_so _ _ _ _ _ given_)
    (made_well _ _ _ _ _ given_) is_as_claimed.

  Lemma all_ready e : ready A C (gate_families D) X history e.
  Proof. intros w _. apply phases. Qed.

  Lemma all_as_claimed e g s : finds X history e g s -> went_as_claimed A C (gate_families D) X history e.
  Proof. intros (_ & later & past & Split & _). apply phases. rewrite Split. apply in_elt. Qed.

  Theorem gates_well_used : well_used (cluster_size A) X history.
  Proof.
    split.
    - intros e op g s Operation Finds. now apply (all_as_claimed _ _ _ Finds).
    - intros e f g s s' IsNamed (Gate & kind & ? & ? & Signals)
        (Gate' & ? & ? & ? & Signals') Thread Finds Finds' Round.
      assert (Decided : e = f \/ e <> f).
      { destruct (Nat.eq_dec (index_of e) (index_of f)); [left; now apply same_event | right; congruence]. }
      destruct Decided as [| Differs]; [assumption | exfalso].
      pose proof (with_another_holds _ _ _ Signals Gate (all_ready e) f Gate' Differs) as Apart.
      destruct (gate_operation _ _ _ Gate) as (op & Same & Kind). rewrite Signals in Same. injection Same as <-.
      injection Kind as ->. rewrite IsNamed in Apart.
      apply Apart; [now rewrite (does_iff _ _ _ _ Signals') | assumption|].
      now rewrite <- (proj1 (proj2 (all_as_claimed _ _ _ Finds _ _ _ Signals Finds)) eq_refl),
        <- (proj1 (proj2 (all_as_claimed _ _ _ Finds' _ _ _ Signals' Finds')) eq_refl).
    - intros e g Gate. destruct (gate_operation _ _ _ Gate) as (op & Operation & _). rewrite Operation.
      apply (claim_holds _ _ _ Operation Gate (all_ready e)).
    - intros e op Operation Half. rewrite operation_shape in Operation.
      destruct (described given_ e) as (d & Fits & Shape); [apply shaped_happens; now destruct (shape_at X e)|].
      edestruct (always_holds given_ d) with (e := e) as (v & Shown & Claim); [| assumption | apply all_ready |].
      { apply (own_obligations d); [apply Fits | left]. unfold gate_obligations. rewrite Shape, Operation, Half.
        replace (kind_in (shape_at X e)) with (@None gate_kind); [now left|].
        destruct (shape_at X e); try discriminate. injection Operation as ->. now destruct op. }
      apply holds_eq in Claim. cbn [eval apply_binary stated] in Claim.
      rewrite !(stands_eval _ _ _ _ Shown) in Claim by auto.
      now rewrite (ordinal_count C X _ cluster_arrivals), (ordinal_count C X _ cluster_waits).
  Qed.

  Theorem gates_are_opened e g : gate_at X e = Some g -> gate_of g <> Named -> opened_before A X history g e.
  Proof.
    intros Gate Kind. destruct (gate_operation _ _ _ Gate) as (op & Operation & _). unfold opened_before, leads_or_is.
    destruct (is_opening op) eqn:Opens; [destruct op; try discriminate; eauto 7|].
    destruct (follows_opening _ _ _ Operation Gate (all_ready e) Opens Kind) as (o & Opening & Same & _ & Way).
    exists o. rewrite operation_shape.
    destruct (shape_at X o) as [| ? [id | | | | | | | | | |] | | | |]; try discriminate.
    exists id. do 2 (split; [easy|]). destruct Way as [| (f & Fence & ?)]; [auto | right].
    exists f. rewrite operation_shape. now destruct (shape_at X f) as [| ? [] | | | |].
  Qed.
End GateUse.
