(** What an obligation that is met says of real events. *)

From Coq Require Import ZArith Bool List Relations Lia.
From Cuq Require Export Async.Phases.
Import ListNotations.
Local Open Scope Z_scope.

Lemma queue_eqb_eq a b : queue_eqb a b = true <-> a = b.
Proof. now destruct a, b. Qed.

Lemma pairwise_each {T U} (test : T -> U -> bool) a l : forall l', pairwise test l l' = true -> In a l -> exists b,
  test a b = true.
Proof. induction l; intros []; try easy. intros []%andb_prop [<- |]; eauto. Qed.

(** What the later files suppose. *)
Record certified (A : asynchrony) (D : async_certificate) (k : kernel) (X : execution) (history : list event) : Prop :=
  {
  runs_so : executes_asynchronously A X history k;
  converges : divergence_free k;
  made_well : forall F, In F (gate_families D) -> well_made F = true;
  goals_refuted : Forall contradictory (describing_goals D k);
  obligations_met : all_met A D k = true
}.

Section Aims.
  Context {A : asynchrony} {D : async_certificate} {k : kernel} {X : execution} {history : list event}.
  Hypothesis given_ : certified A D k X history.

  Local Notation C := (counts D).
  Local Notation G := (graph_of X).
  Local Notation ds := (steps (counted_steps C k)).
  Local Notation c := (at_launch X).
  Local Notation leads := (leads A X history).
  Local Notation ready := (ready A C (gate_families D) X history).

  Lemma executed : executes X k.
  Proof. apply given_. Qed.

  (** The fields [V] are those of the event [e]. *)
  Definition stands (v : valuation) (V : fields) (e : event) : Prop :=
    happens G e /\ exists x, its_event x = e /\ shows C X v V x.

  Definition described_by (e : event) (d : description) : Prop := In d ds /\ exists v, fits_step C X e d v.

  Lemma described e : happens G e -> exists d, described_by e d /\ shape_described d = shape_at X e.
  Proof.
    intros (d & v & ? & Fits)%(has_step C X k executed); [| now apply goals_refuted, Forall_app in given_].
    exists d. split; [split; eauto | apply Fits].
  Qed.

  Lemma described_shape e d : described_by e d -> shape_described d = shape_at X e.
  Proof. now intros (_ & ? & []). Qed.

  Lemma own_obligations d O : In d ds ->
    In O (gate_obligations A D ds d) \/ In O (lifetime_obligations A D ds d) \/ In O (readiness_obligations A d) ->
    In O (obligations A D ds).
  Proof. intros. apply in_or_app. left. apply in_flat_map. exists d. now rewrite !in_app_iff. Qed.

  Lemma stands_eval v V e f : stands v V e -> is_given f = true \/ f = Phase -> eval c v (V f) = profile C X e f.
  Proof. intros (_ & x & <- & ->). destruct f; now intros []. Qed.

  Lemma stands_about v V e term : stands v V e -> eval c v (about V term) = value_about C X e term.
  Proof. intros (_ & x & <- & Shows). now apply about_eval. Qed.

  Section Two.
    Context {v : valuation} {U V : fields} {e f : event}.
    Hypotheses (first_stands : stands v U e) (second_stands : stands v V f).

    Lemma same_field x : is_given x = true \/ x = Phase -> holds c v (same x U V) <-> profile C X e x = profile C X f x.
    Proof.
      intros. unfold same. now rewrite holds_eq, (stands_eval _ _ _ _ first_stands),
        (stands_eval _ _ _ _ second_stands).
    Qed.

    Lemma same_thread_stands : holds c v (same_thread U V) <-> thread_of e = thread_of f.
    Proof.
      destruct first_stands as (? & x & <- & ?), second_stands as (? & y & <- & ?). pose proof executed.
      eapply same_thread_holds; eassumption.
    Qed.

    Lemma counted_before : po G e f -> holds c v (counts_before C U (shape_at X e) V).
    Proof.
      destruct first_stands as (? & x & <- & ?), second_stands as (? & y & <- & ?). now apply counts_before_hold.
    Qed.

    Lemma in_either_order : thread_of e = thread_of f -> e <> f -> po G e f \/ po G f e.
    Proof.
      intros Thread Differs. destruct first_stands, second_stands. unfold po.
      destruct (lt_eq_lt_dec (index_of e) (index_of f)) as [[] |];
        [auto 6 | now destruct Differs; apply same_event | auto 6].
    Qed.

    Lemma same_gate g : gate_at X f = Some g ->
      kind_in (shape_at X e) = Some (gate_of g) /\ holds c v (same_address U V) <-> gate_at X e = Some g.
    Proof.
      intros (_ & Owner & Offset)%gate_inverse. unfold same_address, owner_in.
      rewrite gate_inverse, both_holds, holds_eq, same_field by auto. cbn [eval apply_binary].
      rewrite !(stands_eval _ _ _ _ first_stands), !(stands_eval _ _ _ _ second_stands) by auto.
      cbn [profile given peer offset]. intuition congruence.
    Qed.
  End Two.

  (** * Events that a route reaches *)

  (** The slot holds [s], and [Q] is [anchored] there. *)
  Record reaches (v : valuation) (S : slot) (s : event) (Q : event -> Prop) : Prop := {
    reached : stands v S s;
    reached_shape : its_shape S = shape_at X s;
    reached_stream : selects C (its_stream S) (shape_at X s) = true;
    reached_anchor : anchored A X history Q s
  }.

  Lemma reaches_promptly v S s Q : reaches v S s Q -> does is_deferred (shape_at X s) = false -> Q s.
  Proof. intros [_ _ _ Anchored] Prompt. unfold anchored in Anchored. now rewrite Prompt in Anchored. Qed.

  Lemma reaches_in_time v S s causal e : reaches v S s (fun p => leads causal p e) -> leads false s e.
  Proof.
    intros [_ _ _ Anchored]. unfold anchored in Anchored. destruct (does _ _); [| eapply leads_in_time; eassumption].
    destruct Anchored as (w & ?%passes_leads & _ & ?%leads_in_time). eapply leads_trans; eassumption.
  Qed.

  Definition aimed_at (O : obligation) (e0 e1 : event) (v : valuation) (S : slot) (s o : event) : Prop :=
    is_origin O e0 e1 (to_first S) o /\ reaches v S s (fun p => leads (causal O) p o) /\
    (fenced S = true -> reaches v S s (through_fence A X history O e0 e1 o)) /\
    (precedes S <> Passing -> exists p, po G s p /\ shape_at X p = precedes S /\ leads (causal O) p o).

  Definition is_met (O : obligation) (e0 e1 : event) (v : valuation) : Prop :=
    stands v first e0 /\ stands v second e1 /\
    (Forall (holds c v) (supposed O) -> exists S s o, holds c v (aim O S) /\ aimed_at O e0 e1 v S s o).

  Theorem obliged_at O e0 e1 v0 v1 : In O (obligations A D ds) ->
    fits_step C X e0 (first_step O) v0 -> fits_step C X e1 (second_step O) v1 -> ready e0 ->
      (mutual O = true -> ready e1) ->
    exists v, sets_scene C X e0 e1 v0 v1 v /\ is_met O e0 e1 v.
  Proof.
    intros Listed First Second Ready Ready'.
    destruct given_ as [Runs Converges _ [Counting _]%Forall_app Met].
    destruct (pairwise_each _ _ _ _ Met Listed) as [r Meets].
    destruct (argued A C (gate_families D) k X history Runs Converges Counting O e0 e1 v0 v1 First Second)
      with (2 := Meets)
      as (v & [Shows Shows'] & Argued).
    { intros [] o w; [intros ->; apply Ready | intros [Mutual ->]; now apply Ready']. }
    exists v. split; [now split|].
    split; [split; [apply First | now exists (Filling e0 v0)]|].
    split; [split; [apply Second | now exists (Filling e1 v1)]|].
    intros (S & x & Shown & (Happens & Shape & o & Origin & Leads) & Later & Aim)%Argued. rewrite Later in Leads.
    destruct Leads as (Selected & ? & ? & ?). exists S, (its_event x), o.
    assert (Reaches : forall Q, anchored A X history Q (its_event x) -> reaches v S (its_event x) Q)
      by (repeat split; eauto).
    unfold aimed_at. auto 7.
  Qed.

  Corollary obliged O e0 e1 : In O (obligations A D ds) -> described_by e0 (first_step O) ->
    described_by e1 (second_step O) ->
    ready e0 -> (mutual O = true -> ready e1) -> exists v, is_met O e0 e1 v.
  Proof. intros ? (_ & v0 & ?) (_ & v1 & ?) ? ?. destruct (obliged_at O e0 e1 v0 v1) as (v & _ & ?); eauto. Qed.

  Corollary never_holds d d' supposed e f : In (never d d' supposed) (obligations A D ds) -> described_by e d ->
    described_by f d' ->
    ready e -> exists v, stands v first e /\ stands v second f /\ ~ Forall (holds c v) supposed.
  Proof.
    intros Listed First Second Ready. destruct (obliged _ e f Listed) as (v & ? & ? & Aims); try easy.
    exists v. do 2 (split; [assumption|]). now intros (? & ? & ? & [] & _)%Aims.
  Qed.

  Corollary always_holds d claim e : In (always d claim) (obligations A D ds) -> described_by e d -> ready e ->
    exists v, stands v first e /\ holds c v claim.
  Proof.
    intros Listed Fits Ready. destruct (never_holds _ _ _ e e Listed) as (v & ? & _ & Never); try easy.
    exists v. autorewrite with formulas in Never. destruct (holds_decided c v claim); tauto.
  Qed.

  Corollary preceded_holds d d' causal supposed wanted e f :
    In (preceded d d' causal supposed wanted) (obligations A D ds) ->
    described_by e d -> described_by f d' -> ready e -> exists v, stands v first e /\ stands v second f /\
      (Forall (holds c v) supposed -> exists S s, reaches v S s (fun p => leads causal p e) /\ holds c v (wanted S)).
  Proof.
    intros Listed First Second Ready. destruct (obliged _ e f Listed) as (v & ? & ? & Aims); try easy.
    exists v. do 2 (split; [assumption|]). intros (S & s & o & ? & Origin & ? & _)%Aims.
    destruct (to_first S); [rewrite <- Origin; eauto | now destruct Origin].
  Qed.

  (** * Completion *)

  Lemma over_at_sound v T e S s causal (Q : event -> Prop) : stands v T e -> reaches v S s Q ->
    (forall a b, leads causal a b -> Q b -> Q a) -> holds c v (over_at A D T (shape_at X e) S) ->
    exists p, finished A X history e p /\ Q p /\ (queue_of A X e = None -> leads_or_is A X history false e p).
  Proof.
    intros Stands Reaches Closed. pose proof Reaches as [Reached Shape Selected Anchored].
    pose proof (same_thread_stands Stands Reached) as Thread.
    assert (Order : holds c v (not_after T S) -> e = s \/ po G e s).
    { intros [Same%Thread Count%holds_le]%both_holds.
      rewrite (stands_eval _ _ _ _ Stands), (stands_eval _ _ _ _ Reached) in Count by auto.
      cbn [profile given] in Count.
      pose proof (fun before => count_lt C X _ s e (eq_sym Same) before Selected).
      destruct (Nat.eq_dec (index_of e) (index_of s)); [left; now apply same_event | right].
      repeat split; [apply Stands | apply Reached | assumption | lia]. }
    assert (Awaited : stands_for A X s e -> does is_deferred (shape_at X s) = true ->
      exists p, finished A X history e p /\ Q p /\ leads false s p).
    { intros StandsFor Deferred. unfold anchored in Anchored. rewrite Deferred in Anchored.
      destruct Anchored as (w & ? & ? & ?).
      exists w. unfold finished. eauto 9 using passes_leads. }
    unfold over_at. rewrite Shape. pose proof (queue_shape A X e) as Queue.
    pose proof (operation_shape X s) as Operation.
    destruct (queue_in A _) as [q|]; [| destruct (does is_deferred (shape_at X e)) eqn:Deferred].
    - intros Over. pose proof (reaches_promptly _ _ _ _ Reaches) as Prompt.
      destruct (shape_at X s) as [| ? [| | ? ? [after|] ? | | | | | drained pending reads_only | | |] | | | |];
        try now apply holds_stated in Over.
      + autorewrite with formulas in Over. destruct Over as (<-%queue_eqb_eq & [<- | Before]%Order & Landing & _).
        { revert Queue Operation. unfold queue_of, operation_at. now destruct (action_at X e) as [[]|]. }
        destruct Awaited as (p & ? & ? & _); [| reflexivity | exists p; intuition congruence].
        do 4 eexists. split; [exact Operation | right]. do 2 (split; [assumption|]). intros ->.
        rewrite !(ordinal_count C X _ landings) by reflexivity. apply (same_field Stands Reached) in Landing; auto.
      + autorewrite with formulas in Over. destruct Over as ([<-%queue_eqb_eq Reads]%andb_prop & Count & Same & _).
        exists s. split; [right; left | split; [now apply Prompt | congruence]]. exists q, pending, reads_only.
        do 2 (split; [assumption|]). split; [| split].
        * intros ->. pose proof (shape_inverse X e) as Action.
          destruct (shape_at X e) as [? [] | | | | |]; try discriminate.
          unfold writes, kind_of. cbn. now destruct Action as (? & ? & ->).
        * cbn [eval apply_binary] in Count.
          rewrite (stands_eval _ _ _ _ Stands), (stands_eval _ _ _ _ Reached) in Count by auto.
          now rewrite !(ordinal_count C X _ (commits q)) by now destruct q.
        * destruct q; try now apply Thread. apply both_holds in Same as [Block Warp%holds_eq].
          cbn [eval apply_binary] in Warp.
          rewrite (stands_eval _ _ _ _ Stands), (stands_eval _ _ _ _ Reached) in Warp by auto.
          apply (same_field Stands Reached) in Block; auto.
    - autorewrite with formulas. rewrite Thread, (same_field Stands Reached) by auto. intros (Own & Same & Count & _).
      apply (count_injective C X _ _ _ Same Own Selected) in Count as <-.
      destruct Awaited as (p & ? & ? & ?); [| assumption | exists p; unfold leads_or_is; auto].
      apply deferred_shape in Deferred as (? & ? & ? & ? & ?). do 4 eexists. eauto.
    - apply prompt_shape in Deferred. intros [Prompt%holds_stated%negb_true_iff Before%Order]%both_holds.
      apply (reaches_promptly _ _ _ _ Reaches) in Prompt. exists e. unfold finished, leads_or_is. repeat split; auto.
      destruct Before as [-> |]; eauto using po_leads.
  Qed.

  Corollary over_at_before v T e S s causal f : stands v T e -> reaches v S s (fun p => leads causal p f) ->
    holds c v (over_at A D T (shape_at X e) S) ->
    over_before A X history causal e f /\ (queue_of A X e = None -> leads false e f).
  Proof.
    intros Stands Reaches (p & Finished & Leads & Plain)%(over_at_sound _ _ _ _ _ causal _ Stands Reaches);
      [| intros ? ?; apply leads_trans].
    split; [exists p; unfold leads_or_is; auto|]. apply leads_in_time in Leads.
    intros [-> |]%Plain; eauto using leads_trans.
  Qed.
End Aims.
