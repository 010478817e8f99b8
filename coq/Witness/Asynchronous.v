(** The checker of witnesses against asynchronous code. It tries each rule of [in_good_order] on the two culprits. *)

From Coq Require Import ZArith Bool Lia List Relations.
From Cuq Require Export Witness.Reach Witness.Misuse Kernel.Asynchrony Kernel.Gates.
Import ListNotations.
Local Open Scope Z_scope.

Register Inline andb.
Register Inline orb.

Definition same_entry (x y : entry) : bool := (time x =? time y)%positive.
Definition buffer_in (x : entry) : option buffer := match act x with Accessed _ _ _ b _ _ _ _ => Some b | _ => None end.
Definition is_queue (q : queue) (its : option queue) : bool :=
  match its with Some its => queue_eqb q its | None => false end.

Lemma queue_eqb_refl q : queue_eqb q q = true.
Proof. now destruct q. Qed.

Section Tests.
  Variables (A : asynchrony) (L : launch) (log : list entry) (S : survey).
  Local Notation size := (cluster_size A).
  Local Notation reached := (reached_from size log S).
  Local Notation count such x := (ordinal_in log such (event_of x)).

  Definition queue_in (x : entry) : option queue :=
    match act x with Accessed s _ _ _ _ _ _ _ => queue_at A s | _ => None end.

  Definition observers (x : entry) : list entry :=
    reach (fun w r => among w (sources r) && mutually_strong w r) (same_entry x) log.

  Definition draining (x d : entry) : bool :=
    match op_of d with
    | Some (Drain q pending reads_only) =>
        is_queue q (queue_in x) && negb (reads_only && is_write x) &&
        match q with
        | Matrix => (block (who x) =? block (who d)) && (warp_of (who x) =? warp_of (who d))
        | _ => same_thread (who x) (who d)
        end && (count (is_commit q) x <? count (is_commit q) d - pending)
    | _ => false
    end.

  Definition standing_for (x signal : entry) : bool :=
    match op_of signal with
    | Some (Signal _ _ (Some q) _) =>
        same_entry x signal || is_queue q (queue_in x) && in_thread_order x signal &&
          match q with BulkLoads => count is_landing x =? count is_landing signal | _ => true end
    | _ => false
    end.

  Definition finishing (x : entry) : entry -> bool :=
    let seen := if queue_in x then [] else if is_deferred x then [] else observers x in
    let signals := filter (standing_for x) (operations S) in
    fun c => among c seen || draining x c || orders acquiring c c &&
      any (fun signal => passing size S signal c) signals.

  Definition may_be_ordered (x y : entry) : bool :=
    let after := reached true (finishing x) in
    if negb (in_async_proxy (queue_in x)) && in_async_proxy (queue_in y) then
      let is_fence_between (p : entry) :=
        match buffer_in y with Some b => does (fences A b) p | None => false end &&
        ((block (who p) =? block (who x)) || (block (who p) =? block (who y))) && among p after in
      among y (reached true is_fence_between)
    else among y after.

  Definition in_one_queue (x y : entry) : bool :=
    match queue_in x with Some q => is_queue q (queue_in y) | None => if queue_in y then false else true end.

  Definition races (x y : entry) : bool :=
    negb (same_entry x y) && overlapping x y && (is_write x || is_write y) &&
    negb (is_strong x && is_strong y && mutually_strong x y && in_one_queue x y) &&
    negb (may_be_ordered x y) && negb (may_be_ordered y x).

  Definition host_of (x : entry) : option Z :=
    let in_proxy := in_async_proxy (queue_in x) in
    let unless_own host also := if negb (host =? block (who x)) || also then Some host else None in
    match act x with
    | Accessed _ _ _ (Shared _) _ _ _ _ => unless_own (block (who x)) in_proxy
    | Accessed _ _ _ (Global id) offset _ _ _ =>
        match share_of A id with Some share => unless_own (offset / share) in_proxy | None => None end
    | _ => match gate_in x with Some g => unless_own (owner g) false | None => None end
    end.

  Definition outlives (host : Z) (x : entry) : bool :=
    let is_end (r : entry) := is_return (act r) && (block (who r) =? host) in
    let ends := filter is_end log in
    forallb (fun u => any (fun r : entry => same_thread (who r) u) ends) (threads_of L host 1) &&
    negb (any is_end (reached false (finishing x))).

  Definition lacks_host (x : entry) : bool :=
    match host_of x with
    | Some host =>
        negb (host / size =? block (who x) / size) || outlives host x ||
        negb (among x (reached false (fun c => block (who c) =? host)))
    | None => false
    end.

  Definition is_unopened (x : entry) : bool :=
    match gate_in x with
    | Some (Gate (InMemory _) _ _ as g) =>
        let opens o := does (fun op => match op with Open _ => true | _ => false end) o && is_at g o in
        let publishes_open f := does (fun op => match op with OpenFence => true | _ => false end) f &&
          any (fun o => opens o && in_thread_order o f) (operations S) in
        negb (among x (reached true opens)) && negb (among x (reached false publishes_open))
    | _ => false
    end.

  Definition meets_previous_grid (x : entry) : bool :=
    match buffer_in x with
    | Some (Global id) =>
        any (Z.eqb id) (unready A) &&
        negb (among x (reached true (does (fun op => match op with AwaitPrevious => true | _ => false end))))
    | _ => false
    end.

  Definition is_fault (x y : entry) : bool :=
    races x y || misuses size L log S x y || meets_previous_grid y || is_unopened y || lacks_host y.
End Tests.

Definition check_asynchronous (A : asynchrony) (k : kernel) (w : witness) : judgement :=
  let L := launch_for k (launched_as w) in
  check (fun log x y => let S := survey_of log in
    forallb is_fresh log && waits_end (cluster_size A) L log S && is_fault A L log S x y) k w.

Section Soundness.
  Variables (A : asynchrony) (L : launch) (log : list entry).
  Hypothesis log_valid : valid L log.
  Local Notation size := (cluster_size A).
  Local Notation X := (execution_of L log).
  Local Notation G := (graph_of X).
  Local Notation E := (entry_at log).
  Local Notation H := (history_of log).
  Local Notation S := (survey_of log).
  Hypothesis ended : waits_end size L log S = true.

  Lemma queue_of_eq e : queue_of A X e = queue_in A (E e).
  Proof. unfold queue_of, queue_in. now destruct (act_at L log log_valid e) as [[_ ->] | (-> & -> & _)]. Qed.

  Lemma buffer_at_eq e : buffer_at X e = buffer_in (E e).
  Proof. unfold buffer_at, buffer_in. now destruct (act_at L log log_valid e) as [[_ ->] | (-> & -> & _)]. Qed.

  Lemma is_reached causal is_start e f : is_start (E e) = true -> leads_or_is A X H causal e f ->
    In (E f) log -> is_arrival (E f) = false -> among (E f) (reached_from size log S causal is_start) = true.
  Proof. intros. now apply among_intro, (reach_complete A L log log_valid ended causal is_start e). Qed.

  Lemma observers_found e c : In (E e) log -> c = e \/ observation G e c -> In (E c) (observers log (E e)).
  Proof.
    intros listed seen. assert (In (E e) (observers log (E e))) as own
      by (apply (reach_closed L); [easy.. | left; apply Pos.eqb_refl]).
    destruct seen as [-> | chain]; [easy |]. revert own. generalize (E e) at 2 3. intros origin. clear listed.
    induction chain as [w r [(sooner & from & _)%rf_source strong] |]; [| easy | auto]. intros reached.
    apply (reach_closed L); [easy | now apply (later_listed L) with w |]. right. exists (E w). repeat split; try easy.
    now rewrite among_intro, !(node_agrees L), (proj2 (mutually_strong_iff _ _ _) strong).
  Qed.

  Lemma finished_found e c : In (E e) log -> finished A X H e c -> finishing A log S (E e) (E c) = true.
  Proof.
    unfold finishing. rewrite !orb_true_iff.
    intros listed [(plain & at_once & seen) | [(q & pending & reads_only & queued & drain & reading & older & own)
      | (signal & (g & q & after & leaving & signals & covered) & (tested & in_signal & _)%passes_found & [->
        _]%orders_found)]];
      try easy.
    - do 2 left. rewrite <- (is_deferred_iff L), not_true_iff_false in at_once by easy.
      rewrite <- queue_of_eq, plain, at_once. now apply among_intro, observers_found.
    - left. right. unfold draining. rewrite <- (operation_at_eq L), drain, <- queue_of_eq, queued, !entry_at_event,
        !who_entry_at by easy.
      cbv iota. rewrite !(ordinal_in_eq L).
      rewrite !andb_true_iff, Z.ltb_lt. repeat split; [apply queue_eqb_refl | | | easy].
      + destruct reads_only; [| easy]. apply negb_true_iff, not_true_iff_false. cbn [andb].
        rewrite (node_agrees L), is_write_iff; auto.
      + destruct q; rewrite ?same_thread_iff, ?andb_true_iff, ?Z.eqb_eq; easy.
    - right. apply any_intro with (E signal); [| easy]. apply filter_In. split; [easy |]. unfold standing_for.
      rewrite <- (operation_at_eq L), signals, <- queue_of_eq, !entry_at_event, orb_true_iff, !(ordinal_in_eq L)
        by easy.
      destruct covered as [-> | (-> & (_ & _ & ->)%in_thread_order_iff & same)];
        [left; apply Pos.eqb_refl | right | easy].
      destruct after; try easy. now apply Z.eqb_eq, same.
  Qed.

  Lemma over_before_found causal e f : over_before A X H causal e f -> In (E e) log -> In (E f) log ->
    is_arrival (E f) = false ->
    In (E f) (reached_from size log S causal (finishing A log S (E e))).
  Proof. intros (c & ? & ?) ? ? ?. apply (reach_complete A L log log_valid ended _ _ c); auto using finished_found. Qed.

  Lemma acts_no_arrival e : acts G e -> is_arrival (E e) = false.
  Proof.
    unfold acts, node_in, is_arrival. cbn [label_of graph_of].
    destruct (act_at L log log_valid e) as [[_ ->] | [-> _]]; [now destruct (act _) | easy].
  Qed.

  Lemma ordered_found e f : acts G e -> acts G f -> ordered A X H e f -> may_be_ordered A log S (E e) (E f) = true.
  Proof.
    intros in_e%(acts_listed L) acting; [| easy]. pose proof (acts_listed L log log_valid f acting) as in_f.
    apply acts_no_arrival in acting. unfold ordered, may_be_ordered, crosses_proxies. rewrite !queue_of_eq.
    destruct (_ && _); [| auto using among_intro, over_before_found].
    intros (p & op & b & done & target & fencing & before & after & near).
    apply (is_reached true _ p); [| now right | easy..].
    unfold does. rewrite <- buffer_at_eq, target, <- (operation_at_eq L), done, fencing, !who_entry_at by easy.
    rewrite !andb_true_iff, orb_true_iff, !Z.eqb_eq. split; [easy |].
    apply among_intro, over_before_found; eauto using operation_listed, operation_no_arrival, in_operations.
  Qed.

  Lemma races_sound e f : races A log S (E e) (E f) = true -> asynchronous_race A X H e f.
  Proof.
    unfold races. rewrite !andb_true_iff, !negb_true_iff, <- !not_true_iff_false, !andb_true_iff, orb_true_iff.
    rewrite !(node_agrees L log log_valid), overlapping_iff, !is_write_iff, !is_strong_iff, mutually_strong_iff.
    intros [[[[[distinct shared] writing] apart] forwards] backwards].
    pose proof shared as (p & offset & ?%covers_acts & ?%covers_acts).
    split; [intros ->; apply distinct, Pos.eqb_refl |]. do 2 (split; [easy |]). split; [| auto 6 using ordered_found].
    intros (? & ? & ? & same). apply apart. split; [easy |]. unfold in_one_queue. rewrite <- !queue_of_eq, same.
    destruct (queue_of A X f); [apply queue_eqb_refl | easy].
  Qed.

  Lemma host_of_sound e host : host_of A (E e) = Some host -> relies_on A X e host /\ is_arrival (E e) = false.
  Proof.
    unfold host_of, relies_on, is_arrival. rewrite queue_of_eq, (gate_at_eq L), who_entry_at by easy.
    assert (forall h also, (if negb (h =? block (thread_of e)) || also then Some h else None) = Some host ->
      host = h /\ (host <> block (thread_of e) \/ also = true)) as peer
      by (intros h also; destruct (Z.eqb_spec h (block (thread_of e))), also; intros [= <-]; auto).
    destruct (act_at L log log_valid e) as [[_ ->] | (_ & returned & _)];
      [| unfold gate_in, op_of; now rewrite returned].
    destruct (gate_in (E e)) as [g |] eqn:gated; unfold gate_in, op_of in gated; destruct (act (E e))
      as [? ? ? [] | | | | | |]; try easy.
    - intros [-> []]%peer; [eauto | easy].
    - destruct (share_of A _); [intros []%peer; eauto | easy].
    - intros [-> []]%peer; easy.
  Qed.

  Lemma lacks_host_sound e : In (E e) log -> lacks_host A L log S (E e) = true -> ~ in_good_order A X H.
  Proof.
    unfold lacks_host. destruct (host_of A (E e)) as [host |] eqn:needs; [| easy].
    apply host_of_sound in needs as [needs alone].
    intros listed fault (near & (c & own & started) & stays)%(fun good => hosts_alive _ _ _ good e host needs).
    rewrite (is_reached false _ c), who_entry_at, near, Z.eqb_refl, orb_false_r in fault
      by now rewrite ?who_entry_at, ?Z.eqb_eq.
    apply andb_prop in fault as [gone unordered%negb_true_iff]. rewrite forallb_forall in gone.
    destruct stays as (r & [in_r returned]%(action_has_entry L log log_valid) & hosted & before).
    - intros u running hosted. apply (returned_iff L log log_valid).
      destruct (proj1 (any_iff _ _) (gone u ltac:(apply in_threads_of; split; [easy | lia])))
        as (y & [? []%andb_prop]%filter_In & ?%same_thread_iff). eauto.
    - rewrite (any_intro _ _ (E r)) in unordered; [easy | | now rewrite returned, who_entry_at, hosted, Z.eqb_refl].
      apply over_before_found; try easy. unfold is_arrival. now rewrite returned.
  Qed.

  Lemma is_unopened_sound e : is_unopened A log S (E e) = true -> ~ in_good_order A X H.
  Proof.
    unfold is_unopened. destruct (gate_in (E e)) as [[[| id] host offset] |] eqn:gated; try easy.
    assert (is_arrival (E e) = false) as alone by (unfold gate_in, op_of, is_arrival in *; now destruct (act _)).
    rewrite <- (gate_at_eq L) in gated by easy. pose proof (gate_listed L log log_valid _ _ gated) as listed.
    intros [unordered%negb_true_iff unfenced%negb_true_iff]%andb_prop good.
    destruct (gates_opened _ _ _ good e _ gated) as (o & id' & opening & its & way); [easy |].
    rewrite (gate_at_eq L), <- is_at_iff in its by easy. pose proof (in_operations L log log_valid _ _ opening) as in_o.
    rewrite (operation_at_eq L) in opening by easy.
    destruct way as [led | (f & fence & (_ & _ & order)%(in_thread_order_iff L log log_valid) & led)].
    - rewrite (is_reached true _ o) in unordered; try easy. unfold does. now rewrite opening.
    - rewrite (is_reached false _ f) in unfenced; try easy; [| now right]. unfold does at 1.
      rewrite <- (operation_at_eq L), fence by easy.
      apply (any_intro _ _ _ in_o). unfold does. now rewrite opening, its.
  Qed.

  Lemma previous_grid_sound e : In (E e) log -> meets_previous_grid A log S (E e) = true -> ~ in_good_order A X H.
  Proof.
    unfold meets_previous_grid. destruct (buffer_in (E e)) as [[id | |] |] eqn:target; try easy.
    assert (is_arrival (E e) = false) as alone by (unfold buffer_in, is_arrival in *; now destruct (act _)).
    rewrite <- buffer_at_eq in target. intros listed [(? & written & <-%Z.eqb_eq)%any_iff early]%andb_prop good.
    destruct (previous_grid_awaited _ _ _ good e id target written) as (w & waits & led).
    rewrite (is_reached true _ w) in early; try easy; [| now right]. unfold does.
    now rewrite <- (operation_at_eq L), waits.
  Qed.

  Lemma is_fault_sound (x y : entry) : In x log -> In y log -> is_fault A L log S x y = true -> ~ in_good_order A X H.
  Proof.
    intros in_x in_y. rewrite <- (entry_at_listed L log log_valid x in_x). revert in_y.
    intros in_y. pose proof in_y as listed. rewrite <- (entry_at_listed L log log_valid y in_y) in listed |- *.
    unfold is_fault. rewrite !orb_true_iff. intros [[[[racy | misused] | ?] | ?] | ?];
      eauto using lacks_host_sound, is_unopened_sound, previous_grid_sound; intros good.
    - exact (no_race _ _ _ good _ _ (races_sound _ _ racy)).
    - exact (misuses_sound _ _ _ log_valid _ _ misused (no_misuse _ _ _ good)).
  Qed.
End Soundness.

Theorem fault_confirmed A k w : check_asynchronous A k w = Confirmed -> ~ asynchronously_safe A k.
Proof.
  intros (log & x & y & ok & executing & in_x & in_y & [[fresh ended]%andb_prop fault]%andb_prop)%check_with_sound safe.
  apply (is_fault_sound A _ log ok ended x y in_x in_y fault), safe. now apply log_executes_asynchronously.
Qed.
