(** What the shapes and counts of two events say of their order. *)

From Coq Require Import ZArith Bool List Relations Lia.
From Cuq Require Export Async.Slots.
Import ListNotations.
Local Open Scope Z_scope.

Definition kind_in (x : shape) : option gate_kind := match x with Operating _ op => gate_kind_of op | _ => None end.

Definition is_kind (g : gate_kind) (x : shape) : bool :=
  match kind_in x, g with Some Named, Named => true | Some (InMemory a), InMemory b => a =? b | _, _ => false end.

Lemma is_kind_iff g x : is_kind g x = true <-> kind_in x = Some g.
Proof. unfold is_kind. destruct (kind_in x) as [[]|], g; rewrite ?Z.eqb_eq; intuition congruence. Qed.

Definition is_wait (op : operation) : bool := match op with Await _ _ _ => true | _ => false end.

Definition strength_in (x : shape) : strength :=
  match x with
  | Operating _ (Signal _ q _ _ | Await _ q _ | ClusterArrive q) => q
  | Operating _ ClusterWait => Strong Acquire Gpu
  | _ => Weak
  end.

Definition orders (kind : Event.order -> bool) (x : shape) (one_block : bool) : bool :=
  match strength_in x with Strong o s => kind o && scope_covers s (if one_block then Cta else Gpu) | Weak => false end.

Definition queue_in (A : asynchrony) (x : shape) : option queue :=
  match x with Accessing s _ _ _ _ => queue_at A s | _ => None end.

Section Order.
  Variables (A : asynchrony) (C : counting) (k : kernel) (X : execution) (history : list event).
  Hypothesis executed : executes X k.
  Local Notation L := (launch_of X).
  Local Notation G := (graph_of X).
  Local Notation leads := (leads A X history).
  Local Notation passes := (passes (cluster_size A) X history).

  (** * The model's notions, by shapes *)

  Lemma operand_shape e i : operation_at X e <> None -> operand X e i = operand_at X e i.
  Proof. unfold operation_at, operand, operand_at. now destruct (action_at X e) as [[]|]. Qed.

  Definition gate_of_kind (e : event) (g : gate_kind) : gate :=
    Gate g (block (thread_of e) + operand_at X e 0) (operand_at X e 1).

  Lemma gate_shape e : gate_at X e = option_map (gate_of_kind e) (kind_in (shape_at X e)).
  Proof.
    unfold gate_at, gate_of_kind. generalize (operand_shape e). rewrite operation_shape.
    destruct (shape_at X e); try reflexivity. intros Same. now rewrite !Same.
  Qed.

  Lemma gate_inverse e g : gate_at X e = Some g <-> kind_in (shape_at X e) = Some (gate_of g) /\
    owner g = block (thread_of e) + operand_at X e 0 /\ gate_offset g = operand_at X e 1.
  Proof.
    rewrite gate_shape. unfold gate_of_kind. destruct g, (kind_in _); cbn; [| easy].
    split; [now intros [= -> -> ->] | now intros ([= ->] & -> & ->)].
  Qed.

  Lemma gate_happens e g : gate_at X e = Some g -> happens G e.
  Proof. intros [Kind _]%gate_inverse. apply shaped_happens. now destruct (shape_at X e). Qed.

  Lemma deferred_shape e : deferred X e <-> does is_deferred (shape_at X e) = true.
  Proof.
    unfold deferred. rewrite operation_shape. split.
    - intros (? & ? & ? & ? & Same). destruct (shape_at X e); try discriminate. now injection Same as ->.
    - destruct (shape_at X e) as [| ? [| | ? ? [] | | | | | | | |] | | | |]; try discriminate. cbn. eauto 6.
  Qed.

  Lemma prompt_shape e : does is_deferred (shape_at X e) = false -> ~ deferred X e.
  Proof. rewrite deferred_shape. congruence. Qed.

  Lemma queue_shape e : queue_of A X e = queue_in A (shape_at X e).
  Proof.
    unfold queue_of, shape_at. destruct (action_at X e) as [[]|]; try reflexivity.
    cbn [shape_of]. unfold group_shape. now repeat destruct (group_eq_dec _ _).
  Qed.

  Lemma orders_sound kind e f : happens G f ->
    orders kind (shape_at X e) (block (thread_of e) =? block (thread_of f)) = true -> orders_with X kind e f.
  Proof using executed.
    clear A C history.     intros [Second _]%(happens_launched _ _ executed). unfold orders.
    destruct (strength_in _) as [| o s] eqn:Strength; [easy|].
    intros [Kind Scope]%andb_prop. exists o, s.
    destruct (happens_launched _ _ executed e) as [First _]; [apply shaped_happens; now destruct (shape_at X e)|].
    repeat split; [| assumption | 
      destruct s, (Z.eqb_spec (block (thread_of e)) (block (thread_of f))); try discriminate; cbn;
        intuition congruence].
    pose proof (shape_inverse X e) as Action. destruct (shape_at X e) as [| ? op | | | |]; try discriminate.
    unfold strength_at. destruct Action as [? ->]. now destruct op.
  Qed.

  (** * Order *)

  Lemma base_leads causal e f : ~ deferred X e -> base_cause G e f -> leads causal e f.
  Proof. intros. apply t_step. auto. Qed.

  Lemma po_leads causal e f : ~ deferred X e -> po G e f -> leads causal e f.
  Proof. intros. apply base_leads; [| apply t_step]; auto. Qed.

  Lemma leads_trans causal e f g : leads causal e f -> leads causal f g -> leads causal e g.
  Proof. apply t_trans. Qed.

  Lemma passes_leads e f : passes e f -> leads false e f.
  Proof. intros. apply t_step. auto. Qed.

  Lemma leads_in_time causal e f : leads causal e f -> leads false e f.
  Proof using.
    clear C executed k. destruct causal; [| easy].
    induction 1 as [e f [| (signal & w & Passes & _ & First & Last & _)] |];
      [apply t_step; auto | | eapply t_trans; eassumption].
    assert (Waits : ~ deferred X w).
    { intros (? & ? & ? & ? & Signals).
      destruct Passes as [(? & ? & ? & ? & ? & ? & ? & ? & ? & _ & ? & _) | []]; congruence. }
    assert (Fences : is_fence G e -> ~ deferred X e).
    { unfold is_fence, deferred, operation_at. cbn. intros (? & ? & Label) (? & ? & ? & ? & ?).
      now destruct (action_at X e) as [[]|]. }
    apply passes_leads in Passes. 
    assert (leads false e w) by (destruct First as [-> | []]; eauto using leads_trans, po_leads).
    destruct Last as [-> | []]; eauto using leads_trans, po_leads.
  Qed.

  (** * Meetings *)

  Definition group_for (warp : bool) : group := if warp then whole_warp else WholeBlock.

  Lemma selects_meeting warp a : selects C (meetings_of warp) (shape_of a) = arrives_in (group_for warp) a.
  Proof.
    destruct a; try now destruct warp. cbn [shape_of arrives_in]. unfold group_shape.
    destruct warp; cbn [group_for meetings_of selects]; repeat destruct (group_eq_dec _ _); try reflexivity; now subst.
  Qed.

  Lemma arrival_iff warp e n : (exists s, arrival X e s (group_for warp) n) <->
    selects C (meetings_of warp) (shape_at X e) = true /\ count C X (meetings_of warp) e = Z.of_nat n.
  Proof.
    unfold arrival, count, tally, arrivals, shape_at. rewrite (filter_ext _ _ (selects_meeting warp)), Nat2Z.inj_iff.
    destruct (action_at X e) as [a|]; [rewrite selects_meeting | rewrite selects_nothing]; split.
    - intros (s & (? & ? & ? & [= ->]) & ->). now rewrite arrives_in_own.
    - intros [Arrives <-]. destruct a; try discriminate. cbn [arrives_in] in Arrives.
      destruct (group_eq_dec _ _) as [<-|]; [eauto 7 | discriminate].
    - now intros (? & (? & ? & ? & ?) & _).
    - easy.
  Qed.

  Lemma returned_at u : In Returned (trace X u) -> exists r, thread_of r = u /\ shape_at X r = Returning.
  Proof. intros [i Nth]%In_nth_error. exists (Event u i). unfold shape_at, action_at. cbn. now rewrite Nth. Qed.

  (** The step of [u] with this number in the stream, or else its return. *)
  Lemma step_or_return g j u : 0 <= j -> In Returned (trace X u) -> exists e, thread_of e = u /\
    (selects C g (shape_at X e) = true /\ count C X g e = j \/ shape_at X e = Returning /\ count C X g e <= j).
  Proof.
    intros Counts (r & <- & Returns)%returned_at. destruct (Z_lt_dec j (count C X g r)).
    - destruct (count_found C X g j r) as (e & ? & _ & ?); eauto.
    - exists r. intuition lia.
  Qed.

  Lemma meeting_partner warp p u : let g := meetings_of warp in
    divergence_free k -> happens G p -> 1 <= count C X g p -> launched L u -> block u = block (thread_of p) ->
    (warp = true -> warp_of u = warp_of (thread_of p)) -> exists e, thread_of e = u /\
      (selects C g (shape_at X e) = true /\ count C X g e = count C X g p - 1 /\ base_cause G e p \/
       shape_at X e = Returning /\ count C X g e <= count C X g p - 1).
  Proof.
    intros g Converges Happens Met Launched Block Warp.
    destruct (count_found C X g (count C X g p - 1) p) as (own & Thread & Before & Selected & Count); [lia|].
    set (n := Z.to_nat (count C X g p - 1)). rewrite <- (Z2Nat.id (count C X g p - 1)) in * by lia.
    fold n in Count |- *.
    destruct (proj2 (arrival_iff warp own n) (conj Selected Count)) as [s Arrival].
    assert (Names : forall t t', block t = block t' -> (warp = true -> warp_of t = warp_of t') ->
      names (group_for warp) t t').
    { intros t t' ? ?. split; [assumption|]. destruct warp; [| exact I]. split; [auto|].
      apply Z.ones_spec_low, Z.mod_pos_bound. lia. }
    rewrite <- Thread in Block, Warp.
    assert (Named : names (group_for warp) (thread_of own) u) by (apply Names; intuition).
    assert (Named' : names (group_for warp) u (thread_of own)) by auto.
    assert (Found : (exists e, thread_of e = u /\ exists s', arrival X e s' (group_for warp) n) \/
      In Returned (trace X u)).
    { pose proof Arrival as [(what & offer & lane & Action) _].
      assert (exists v, action_at X (Event (thread_of own) (S (index_of own))) = Some (Left v)) as [v Leaves].
      { destruct (threads_run _ _ executed (thread_of own)) as [now Runs]. unfold happens in Happens. cbn in Happens.
        unfold action_at in *. cbn [thread_of index_of]. rewrite <- Thread in Happens.
        apply nth_error_split in Action as (past & [| next rest] & Split & Length); rewrite Split in *.
        - rewrite (proj2 (nth_error_None _ _)) in Happens; [easy | rewrite app_length; cbn; lia].
        - destruct (proj1 (runs_adjacent _ _ _ _ Runs _ _ _ _ eq_refl) eq_refl) as [v ->]. exists v.
          rewrite nth_error_app2 by lia. now replace (S (index_of own) - length past)%nat with 1%nat by lia. }
      destruct (proj1 (meetings_completed _ _ executed _ _ _ _ _ _ _ Action Leaves) u Launched Named)
        as [(f & ? & _ & ? & s' & n' & [_ Same] & Came & _) |]; [left | auto].
      replace n' with n in Came by (destruct Arrival; congruence). eauto. }
    assert (exists e, thread_of e = u /\ ((exists s', arrival X e s' (group_for warp) n) \/
      shape_at X e = Returning /\ count C X g e <= Z.of_nat n)) as (e & <- & [[s' Came] |]); [| | eauto].
    { destruct Found as [(e & ? & ?) | (e & ? & [?%arrival_iff |])%(step_or_return g (Z.of_nat n))]; eauto. lia. }
    exists e. split; [reflexivity | left]. destruct (proj1 (arrival_iff warp e n)) as [Selected' Count']; [eauto|].
    assert (Site : group_for warp = WholeBlock -> s = s').
    { intros Whole. destruct (Pos.eq_dec s s') as [| Sites]; [assumption | exfalso].
      assert (Misses : forall a b sa sb, arrival X a sa (group_for warp) n -> arrival X b sb (group_for warp) n ->
        sa <> sb ->
        names (group_for warp) (thread_of a) (thread_of b) -> misses X a (thread_of b)).
      { intros a b sa sb First Second Differ ?. destruct (proj1 (arrival_iff warp b n)); [eauto|].
        exists sa, (group_for warp), n. split; [assumption|].
        split; [eapply happens_launched, selected_happens; eassumption|]. split; [assumption|].
        intros f Same (_ & sa' & sf & n' & Own & Other & Equal).
        replace n' with n in * by (destruct First, Own; congruence).
        destruct (proj1 (arrival_iff warp f n)); [eauto|].
        replace f with b in * by (apply (count_injective C X g); auto; unfold g; congruence).
        destruct First as [(? & ? & ? & ?) _], Second as [(? & ? & ? & ?) _], Own as [(? & ? & ? & ?) _],
          Other as [(? & ? & ? & ?) _]. specialize (Equal Whole). congruence. }
      apply (proj2 (Converges X executed) own e). split; eauto. }
    repeat split; [assumption.. |]. apply t_trans with own; apply t_step.
    - do 3 right. exists (group_for warp). split; [now destruct warp|].
      split; (split; [assumption|]); [exists s, s', n | exists s', s, n]; intuition.
    - left. repeat split; eauto using selected_happens.
  Qed.

  Lemma cluster_partner w u : let j := count C X cluster_waits w in
    waits_are_over (cluster_size A) X history -> does is_cluster_wait (shape_at X w) = true -> launched L u ->
    in_one_cluster (cluster_size A) (block u) (block (thread_of w)) -> exists e, thread_of e = u /\
      (selects C cluster_arrivals (shape_at X e) = true /\ count C X cluster_arrivals e = j /\ passes e w \/
       shape_at X e = Returning /\ count C X cluster_arrivals e <= j).
  Proof.
    intros j Over Waits Launched Cluster.
    assert (Operation : operation_at X w = Some ClusterWait)
      by (rewrite operation_shape; now destruct (shape_at X w) as [| ? [] | | | |]).
    assert (Round : forall e, in_cluster_round X (ordinal X is_cluster_wait w) e <->
      selects C cluster_arrivals (shape_at X e) = true /\ count C X cluster_arrivals e = j).
    { intros e. unfold in_cluster_round.
      rewrite (ordinal_count C X _ cluster_arrivals e), (ordinal_count C X _ cluster_waits w), operation_shape
        by reflexivity.
      apply and_iff_compat_r. destruct (shape_at X e) as [| ? [] | | | |]; cbn; split; eauto; try easy; now intros []. }
    assert (exists e, thread_of e = u /\ (in_cluster_round X (ordinal X is_cluster_wait w) e \/
      shape_at X e = Returning /\ count C X cluster_arrivals e <= j)) as (e & <- & [Came |]); [| | eauto].
    { destruct (cluster_waits_over _ _ _ Over w Operation u Launched Cluster)
        as [(e & ? & ?) | (e & ? & [?%Round |])%(step_or_return cluster_arrivals j)]; eauto. apply count_nonneg. }
    exists e. split; [reflexivity | left]. destruct (proj1 (Round e) Came). repeat split; [assumption.. | now right].
  Qed.
End Order.
