(** The meetings of a valid log complete, and its barriers lead forwards in time. *)

From Coq Require Import ZArith Bool Lia List.
From Cuq Require Export Witness.Log.
Import ListNotations.
Local Open Scope Z_scope.

Lemma same_meeting t s g n u s' h n' : meeting_of u s' h n' = meeting_of t s g n ->
  h = g /\ n' = n /\ (g = WholeBlock -> s = s').
Proof. destruct g, h; intros [=]; subst; now repeat split. Qed.

Section Meetings.
  Variables (L : launch) (log : list entry).
  Hypothesis log_valid : valid L log.
  Local Notation X := (execution_of L log).
  Local Notation G := (graph_of X).
  Local Notation E := (entry_at log).

  Lemma arrival_joined e s g n : arrival X e s g n ->
    In (E e) log /\ joined (E e) = Some (meeting_of (thread_of e) s g n) /\ names g (thread_of e) (thread_of e).
  Proof.
    intros [(c & offer & lane & [listed acted]%action_has_entry) ->]; [| easy]. split; [easy |].
    destruct (past_of L log _ log_valid listed) as (past & _ & next & _ & prefix).
    pose proof (arrival_proper _ _ _ next) as proper. unfold arrives_properly in proper.
    rewrite acted, prefix, who_entry_at in proper. unfold index in proper. rewrite entry_at_event in proper.
    destruct proper as (named & self%awaits_iff & _). auto.
  Qed.

  Lemma joined_arrival (x : entry) m : In x log -> joined x = Some m ->
    exists s g n, arrival X (event_of x) s g n /\ m = meeting_of (who x) s g n.
  Proof.
    intros listed named. destruct (past_of L log _ log_valid listed) as (past & _ & next & _ & prefix).
    pose proof (arrival_proper _ _ _ next) as proper. unfold arrives_properly in proper.
    apply (action_listed L) in listed; [| easy]. destruct (act x) as [| | s g c offer lane | | | |]; try congruence.
    exists s, g, (arrivals g (trace_in past (who x))). split; [| intuition congruence].
    split; [eauto | now rewrite prefix].
  Qed.

  Lemma joins_same_meeting g f e : joins X g f e -> joined (E f) = joined (E e).
  Proof.
    intros ([same_block lanes] & s & s' & n & (_ & -> & _)%arrival_joined &
      (_ & -> & _)%arrival_joined & same_site).
    destruct g; cbn; [rewrite same_site by easy | destruct lanes as [-> _]]; now rewrite same_block.
  Qed.

  Lemma same_meeting_joins e s g n (y : entry) : arrival X e s g n -> In y log ->
    joined y = Some (meeting_of (thread_of e) s g n) -> joins X g (event_of y) e.
  Proof.
    intros arrived listed named. destruct (joined_arrival y _ listed named) as (s' & h & n' & other & same).
    destruct (same_meeting _ _ _ _ _ _ _ _ (eq_sym same)) as (-> & -> & same_site).
    split; [| eauto 6]. apply (awaits_iff _ s _ n). rewrite same.
    now apply awaits_iff, (arrival_joined _ _ _ _ other).
  Qed.

  (** The action after an arrival comes once the meeting is complete, and after every other arrival. *)
  Lemma departure e s g c own lane m :
    let next := Event (thread_of e) (S (index_of e)) in
    action_at X e = Some (Arrived s g c own lane) -> joined (E e) = Some m -> happens G next ->
    exists past, valid L past /\ departed (E next) = Some m /\ all_arrived L past m /\
      (forall v, act (E next) = Left v -> yields c own lane (offers_in past m) v) /\
      (forall y, In y past <-> In y log /\ (time y < time (E next))%positive) /\
      (forall y, In y log -> joined y = Some m -> In y past).
  Proof.
    intros next acted named happened. pose proof acted as [listed arrived]%action_has_entry; [| easy].
    pose proof happened as next_listed%happens_iff; [| easy].
    destruct (past_of L log _ log_valid next_listed) as (past & past_valid & follower & members & _).
    assert (who (E next) = who (E e)) as one_thread by now rewrite !who_entry_at.
    assert (latest past (who (E next)) = Some (E e)) as previous.
    { rewrite one_thread. apply (latest_is_last L); [easy | |].
      - apply members. split; [easy |]. apply (po_earlier L); [easy |]. repeat split; auto. now apply happens_iff.
      - rewrite <- one_thread, <- (next_index _ _ _ follower). unfold index. now rewrite !entry_at_event. }
    destruct (departure_proper _ _ _ follower _ _ _ _ _ _ _ previous arrived named) as (left & complete & value).
    exists past. repeat (split; [easy |]). intros y in_y also.
    destruct (past_of L log _ log_valid in_y) as (past' & _ & proper%arrival_proper & members' & _).
    unfold arrives_properly in proper. destruct (act y); try congruence.
    destruct proper as (same & _ & still_open).
    destruct (entries_ordered L log y (E next)) as [-> | [[] | [later _]]]; auto.
    - destruct (still_open (E next)); [now left | congruence].
    - now apply members.
    - destruct (still_open (E next)); [right; now apply members' | congruence].
  Qed.

  Lemma events_distinct (test : entry -> bool) past : valid L past ->
    NoDup (map (fun x : entry => event_of x) (filter test past)).
  Proof.
    induction 1 as [| x older ok IH next]; cbn; [constructor |]. destruct (test x); [| easy].
    constructor; [| easy]. intros (y & same & [listed _]%filter_In)%in_map_iff.
    apply (index_in_trace L) in listed; [| easy]. pose proof (next_index _ _ _ next) as position.
    unfold index, who in *. rewrite same in listed. lia.
  Qed.

  Theorem log_meetings_complete : meetings_complete X.
  Proof.
    intros e s g c own lane v acted left.
    assert (exists n, arrival X e s g n) as [n arrived] by (eexists; split; eauto).
    destruct (arrival_joined _ _ _ _ arrived) as (_ & named & _). set (m := meeting_of _ s g n) in named.
    apply action_has_entry in left as [next_listed left]; [| easy].
    destruct (departure _ _ _ _ _ _ _ acted named) as
      (past & past_valid & _ & complete & value & members & all_came);
      [now apply happens_iff |].
    split.
    - intros u running awaited. destruct (complete u running) as (y & [listed _]%members & <- & [came | returned]).
      + now apply awaits_iff.
      + left. exists (event_of y). eauto using same_meeting_joins.
      + right. rewrite <- returned. apply nth_error_In with (n := index y). now apply (entry_in_trace L).
    - exists (map (fun x : entry => event_of x) (filter (joins_in m) past)).
      split; [now apply events_distinct |]. split.
      + intros f. rewrite in_map_iff. split.
        * intros (y & <- & [[listed _]%members came%joins_in_iff]%filter_In). eauto using same_meeting_joins.
        * intros joining. pose proof (joins_same_meeting _ _ _ joining) as same. rewrite named in same.
          destruct joining as (_ & _ & s' & n' & _ & other & _). pose proof other as [listed _]%arrival_joined.
          exists (E f). rewrite entry_at_event, filter_In, joins_in_iff. repeat split; auto.
      + rewrite map_map, (map_ext_in _ offer_of); [now apply value |].
        intros y [[listed _]%members _]%filter_In. unfold offer_at, offer_of. now rewrite action_listed.
  Qed.

  (** * Barriers *)

  Definition attends (e : event) (m : meeting) : Prop :=
    In (E e) log /\ joined (E e) = Some m /\ is_barrier m = true.

  Lemma barrier_attends f e : barrier G f e -> exists m, attends f m /\ attends e m.
  Proof.
    intros (g & ordering & joining & _). pose proof (joins_same_meeting _ _ _ joining) as same.
    destruct joining as (_ & s & s' & n & (? & named & _)%arrival_joined & [? _]%arrival_joined & _).
    exists (meeting_of (thread_of e) s g n).
    assert (is_barrier (meeting_of (thread_of e) s g n) = true) by (destruct g; cbn in *; now subst).
    unfold attends. now rewrite same.
  Qed.

  Lemma attends_arrives e m : attends e m -> exists s g c own lane, action_at X e = Some (Arrived s g c own lane).
  Proof.
    intros (listed & named & _). destruct (joined_arrival _ _ listed named) as (s & g & n & [acted _] & _).
    rewrite entry_at_event in acted. eauto.
  Qed.

  Lemma attends_is_other e m : attends e m -> ~ acts G e.
  Proof. intros (? & ? & ? & ? & ? & acted)%attends_arrives. unfold acts, node_in; cbn. now rewrite acted. Qed.

  (** [f] is the first thing that a thread does after a barrier at which [e] arrived. *)
  Definition passes (e f : event) : Prop :=
    earlier log e f /\ exists m, attends e m /\ departed (E f) = Some m.

  Lemma happens_within e : happens G e <-> (index_of e < length (trace_in log (thread_of e)))%nat.
  Proof. rewrite <- nth_error_Some. unfold happens; cbn. unfold action_at; cbn. now destruct (nth_error _ _). Qed.

  Lemma barrier_passes e a f m : attends e m -> attends a m -> po G a f ->
    exists next, passes e next /\ (next = f \/ po G next f).
  Proof.
    intros at_e at_a (_ & f_happens & same & order). set (next := Event (thread_of a) (S (index_of a))).
    assert (happens G next) as happened.
    { apply happens_within in f_happens. apply happens_within. cbn. rewrite same. lia. }
    exists next. split.
    - destruct (attends_arrives _ _ at_a) as (s & g & c & own & lane & acted).
      destruct (departure a s g c own lane m) as (past & _ & left & _ & _ & members & all_came); try apply at_a;
        auto.
      split; [| eauto]. destruct at_e as (listed & named & _).
      now apply members, all_came.
    - destruct (Nat.eq_dec (S (index_of a)) (index_of f)) as [adjacent | further].
      + left. unfold next. rewrite same, adjacent. now destruct f.
      + right. repeat split; auto. cbn. lia.
  Qed.
End Meetings.
