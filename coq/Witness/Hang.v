(** The checker of hangs. After the replay, each thread of the blocks that have started must have returned, be
    blocked at a meeting to which no other will come, or go round a cycle. Giving those that go round one step
    each in turn is then a fair behaviour that never ends ([hang_confirmed]). *)

From Coq Require Import ZArith Bool Lia List.
From Cuq Require Export Witness.Blocking Witness.Cycle.
From Cuq Require Import Witness.Consistency Progress.Fairness.
Import ListNotations.
Local Open Scope Z_scope.

Record hang := Hang {
  lead_up : witness;                (* its stale reads and culprits are not used *)
  first_blocks : Z;                 (* how many start *)
  ignored_registers : list register;
  changing_buffers : list Z;
  abandoned : list (Z * group)      (* by block, the meetings at which threads stay *)
}.

Definition number_of (p : place) : Z := match p with InGlobal id | InShared id _ | InLocal id _ _ => id end.

Lemma times_rise L more log x y : valid L (more ++ log) -> In x more -> In y log -> (time y < time x)%positive.
Proof.
  induction more as [| z more IH]; [easy|]. inversion 1 as [| ? ? ok next]. intros [<- | ?] ?; [| auto].
  apply next, in_or_app. auto.
Qed.

Lemma trace_in_app more log t : trace_in (more ++ log) t = trace_in log t ++ trace_in more t.
Proof.
  induction more as [| x more IH]; cbn [app trace_in]; [now rewrite app_nil_r|].
  rewrite IH. destruct (same_thread _ _); now rewrite ?app_assoc.
Qed.

Lemma fresh_reads_allowed log : Forall (fun x => is_ordinary x = true) log -> staleness_allowed log = true.
Proof.
  intros all. unfold staleness_allowed. replace (filter (fun r => match missed r with [] => false | _ =>
    true end) log) with (@nil entry).
  - now apply forallb_forall.
  - induction all as [| x log ordinary _ IH]; [easy|]. unfold is_ordinary in ordinary. cbn. now destruct (missed x).
Qed.

Section Hang.
  Variables (k : kernel) (L : launch) (H : hang) (stop : world).
  Local Notation code := (body k).

  Definition is_ignored : register -> bool :=
    let listed := fold_left (fun all x => bind all [Zpos x] true) (ignored_registers H) (constant false) in
    fun x => lookup listed [Zpos x].

  Definition is_changing (p : place) : bool := any (Z.eqb (number_of p)) (changing_buffers H).

  Definition is_abandoned (t : thread) (g : group) : bool :=
    any (fun entry => (fst entry =? block t) && if group_eq_dec (snd entry) g then true else false) (abandoned H).

  Definition may_meet (t : thread) (g : group) (c : collective) : bool :=
    negb (is_abandoned t g) && match g, c with WholeBlock, CShuffle => false | WholeBlock, _ => true | Lanes mask _,
      _ => Z.testbit mask (lane_of t) end.

  Definition byte_at_stop (t : thread) (b : buffer) (offset : Z) : Z :=
    byte_from L (place_for t b) offset (hd_error (lookup (writes_so_far stop) (cell (place_for t b) offset))).

  Local Notation as_of t f := (f (fun b => is_changing (place_for t b)) (byte_at_stop t) (may_meet t)).

  Definition stays (t : thread) : bool :=
    match history (progress_of stop t) with Arrived _ g _ _ _ :: _ => is_abandoned t g | _ => false end.

  Definition participants : list thread :=
    flat_map (fun b => map (Thread 0 b) (range 0 (volume (block_dim L)))) (range 0 (Z.min (first_blocks H) (volume
      (grid_dim L)))).

  Definition is_looping (t : thread) : bool := negb (Replay.has_returned stop t) && negb (stays t).

  Definition never_ends : bool :=
    let ignored := is_ignored in
    forallb (fun x : entry => is_ordinary x && (block (who x) <? first_blocks H)) (logged stop) &&
    any (fun t => negb (Replay.has_returned stop t)) participants &&
    forallb (fun t => if is_looping t
                      then finds_cycle (as_of t (outline_step (context_of L t) ignored)) 22 3 (current
                        (progress_of stop t))
                      else Replay.has_returned stop t || is_blocked L stop t) participants.

  (** * The behaviour *)

  Definition silently (w : world) (t : thread) (next : state) : world :=
    let me := progress_of w t in
    World (logged w) (clock w) (bind (threads w) (thread_key t) (Progress next (history me) (actions me)
      (last_entry me)))
      (writes_so_far w) (meetings_so_far w).

  Definition one_step (w : world) (t : thread) : world :=
    match step (context_of L t) (current (progress_of w t)) 0 with
    | Some (None, next) => silently w t next
    | _ => if is_blocked L w t then w else match advance L (constant None) w t with Some (_, later) => later | None =>
      w end
    end.

  Definition looping : list thread := filter is_looping participants.

  Fixpoint world_at (n : nat) : world :=
    match n with
    | O => stop
    | S n => match nth_error looping (n mod S (length looping)) with Some t => one_step (world_at n) t | None =>
      world_at n end
    end.

  Definition the_behaviour : behaviour :=
    Behaviour L (fun b => b <? first_blocks H) (fun n => execution_of L (logged (world_at n))) (fun n t =>
      current (progress_of (world_at n) t)).

  Hypothesis allowed : admits k L.
  Hypothesis any_elements : arrangements k = [].
  Hypothesis memory_holds_bytes : forall p offset, 0 <= memory L p offset < 256.
  Hypothesis replayed : sound code L stop.
  Hypothesis checked : never_ends = true.

  Lemma participates t : In t participants <-> resident the_behaviour t.
  Proof.
    unfold participants, resident, launched. cbn [the_behaviour behaviour_launch started].
    rewrite in_flat_map, Z.ltb_lt.
    split.
    - intros (b & ?%in_range & (r & <- & ?%in_range)%in_map_iff). cbn. lia.
    - destruct t as [g b r]. cbn. intros ((-> & ?) & ?). exists b. split; [| apply in_map]; apply in_range; lia.
  Qed.

  Definition is_idle (x : entry) : Prop :=
    In (who x) looping /\ what x = label_for (who x) (act x) /\ as_of (who x) preserves_memory (act x) = true.

  Record holds_at (w : world) : Prop := {
    is_sound : sound code L w;
    ordinary : Forall (fun x => is_ordinary x = true) (logged w);
    since_stop : exists more, logged w = more ++ logged stop /\ Forall is_idle more;
    all_go_round : forall t, In t looping ->
      as_of t (is_in_cycle (context_of L t) is_ignored) (current (progress_of w t))
  }.

  Lemma holds_at_stop : holds_at stop.
  Proof.
    pose proof checked as [[entries _]%andb_prop each]%andb_prop. rewrite forallb_forall in entries, each.
    split; [assumption | | now exists [] |].
    - apply Forall_forall. now intros x []%entries%andb_prop.
    - intros t [listed%each is_moving]%filter_In. rewrite is_moving in listed. apply finds_cycle_sound in listed.
      destruct (current _) as [frames r]. now exists r.
  Qed.

  Lemma bytes_stay w t b offset : holds_at w -> is_changing (place_for t b) = false ->
    latest_byte L (logged w) (place_for t b) offset = byte_at_stop t b offset.
  Proof.
    intros [_ _ (more & -> & idle) _] still. unfold byte_at_stop, latest_byte in *. set (p := place_for t b) in *.
    induction idle as [| x more (_ & label & keeps) _ IH]; [now rewrite (writes_indexed _ _ _ replayed)|].
    cbn [app filter].
    destruct (writes_at p offset x) eqn:writing; [clear IH | assumption].
    unfold writes_at, is_write, covering, touched in writing. cbn [hd_error byte_from]. rewrite label in *.
    destruct (act x); try discriminate. cbn [label_for offset_of preserves_memory] in *.
    apply andb_prop in writing as [writing [same within%in_range]%spans_iff]. cbn [place_of offset_of width_of] in *.
    unfold byte_at_stop in keeps. rewrite same, still in keeps.
    destruct k0; try discriminate; now apply Z.eqb_eq, (proj1 (forallb_forall _ _) keeps).
  Qed.

  Lemma progress_bound w t me u : lookup (bind (threads w) (thread_key t) me)
    (thread_key u) = if same_thread t u then me else progress_of w u.
  Proof.
    rewrite lookup_bind. destruct (same_key_spec (thread_key t) (thread_key u)) as [same |],
      (same_thread_spec t u) as [| other];
      try easy; [destruct other, t, u; now injection same as -> -> -> | congruence].
  Qed.

  Definition takes_step_to (w later : world) (t : thread) : Prop :=
    exists v a next more, step (context_of L t) (current (progress_of w t)) v = Some (a, next) /\
      logged later = more ++ logged w /\
      forall u, current (progress_of later u) = (if same_thread t u then next else current (progress_of w u)) /\
                trace_in more u = if same_thread t u then emitted a else [].

  Lemma one_step_holds w t : holds_at w -> In t looping ->
    holds_at (one_step w t) /\ (takes_step_to w (one_step w t) t \/ one_step w t = w /\ is_blocked L w t = true).
  Proof.
    intros now_ listed. pose proof now_ as [so_far plain (more & extends & idle) round].
    pose proof (round t listed) as own.
    pose proof listed as [[running _]%participates _]%filter_In. pose proof (cycle_can_step _ _ _ _ _ _ own) as can.
    unfold one_step. destruct (step _ _ 0) as [[[probe |] next] |] eqn:probed; [| | easy].
    2: { destruct (cycle_goes_on _ _ _ _ _ _ _ _ _ own probed (Forall_nil _)) as [onward _]. split.
         - split; [destruct so_far as [? ? known ? ?]; split | | |]; eauto; intros u; unfold progress_of at 1;
             cbn [silently threads logged];
             rewrite progress_bound; destruct (same_thread_spec t u) as [<- |]; auto.
           destruct (known t) as [? ? ? ran]. split; auto. rewrite <- app_nil_r at 1.
           exact (runs_more _ _ _ _ _ _ _ ran probed).
         - left. exists 0, None, next, []. repeat split; [assumption | | now destruct (same_thread t u)].
           unfold progress_of at 1. cbn [silently threads]. rewrite progress_bound. now destruct (same_thread t u). }
    destruct (is_blocked L w t) eqn:free; [auto|].
    destruct (advances_or_blocked code L w memory_holds_bytes so_far plain t _ _ running probed) as
      (x & v & after & advanced & stepped & <- & label & fresh & latest_); [| assumption |].
    { intros s g c offer lane ->. destruct (cycle_goes_on _ _ _ _ _ _ _ _ _ own probed) as [_ meets];
        [now repeat constructor|].
      cbn in meets. rewrite andb_true_r in meets. apply andb_prop, proj2 in meets. now destruct g. }
    rewrite advanced. destruct (cycle_goes_on _ _ _ _ _ _ _ _ _ own stepped) as [onward [keeps _]%andb_prop].
    { repeat constructor. destruct (act x); try easy.
      destruct k0; try easy; intros still; rewrite latest_; unfold latest_value, stored; f_equal; apply map_ext;
        intros; now apply bytes_stay. }
    split; [split|].
    - eapply advance_sound; eassumption.
    - constructor; [| assumption]. unfold is_ordinary. rewrite fresh. destruct (act x); try easy.
      apply andb_prop, proj2 in keeps. now destruct g, c.
    - exists (x :: more). cbn [extend logged]. rewrite extends. now repeat constructor.
    - intros u. unfold progress_of at 1. cbn [extend threads]. rewrite progress_bound.
      destruct (same_thread_spec (who x) u) as [<- |]; auto.
    - left. exists v, (Some (act x)), after, [x]. repeat split; [assumption|].
      unfold progress_of at 1. cbn [extend threads]. rewrite progress_bound. now destruct (same_thread _ u).
  Qed.

  Lemma always_holds n : holds_at (world_at n).
  Proof.
    induction n as [| n IH]; [exact holds_at_stop|]. cbn [world_at].
    destruct (nth_error _ _) as [t |] eqn:turn; [| assumption]. eapply one_step_holds, nth_error_In; eassumption.
  Qed.

  Lemma each_moment n : world_at (S n) = world_at n \/ exists t, takes_step_to (world_at n) (world_at (S n)) t.
  Proof.
    cbn [world_at]. destruct (nth_error _ _) as [t |] eqn:turn; [apply nth_error_In in turn | now left].
    destruct (one_step_holds _ _ (always_holds n) turn) as [_ [| []]]; eauto.
  Qed.

  Lemma step_moves n t : takes_step_to (world_at n) (world_at (S n)) t -> moves the_behaviour t n.
  Proof.
    intros (v & a & next & more & stepped & longer & effect). exists v, a, next, [].
    destruct (effect t) as [state_ trace_].
    rewrite (proj2 (same_thread_iff _ _) eq_refl) in *.
    cbn [the_behaviour so_far state_at behaviour_launch execution_of trace].
    rewrite state_, longer, trace_in_app, trace_, app_nil_r. auto using runs_none.
  Qed.

  Lemma log_grows n later : (n <= later)%nat -> exists more, logged (world_at later) = more ++ logged (world_at n).
  Proof.
    induction 1 as [| later _ [more IH]]; [now exists []|].
    destruct (each_moment later) as [-> | (t & ? & ? & ? & last & _ & -> & _)]; rewrite IH, ?app_assoc; eauto.
  Qed.

  (** What a thread does after the stop. *)
  Lemma later_trace n u : exists more, trace_in (logged (world_at n)) u = trace_in (logged stop) u ++ more /\
    forall a, In a more -> In u looping /\ as_of u preserves_memory a = true.
  Proof.
    destruct (since_stop _ (always_holds n)) as (more & -> & idle). exists (trace_in more u).
    split; [apply trace_in_app|].
    intros a (x & listed & <- & <-)%in_trace. now apply (proj1 (Forall_forall _ _) idle) in listed as (? & _ & ?).
  Qed.

  Lemma history_at_stop t : trace_in (logged stop) t = rev (history (progress_of stop t)).
  Proof. symmetry. eapply history_is_trace, replayed. Qed.

  Lemma stays_blocked n t : stays t = true -> is_blocked L stop t = true -> blocked (so_far the_behaviour n) t.
  Proof.
    intros staying (u & (s & g & round & arrived & running & named & absent) & live)%(is_blocked_sound code L stop
      replayed).
    assert (same : trace_in (logged (world_at n)) t = trace_in (logged stop) t).
    { destruct (later_trace n t) as ([| a more] & -> & idle); [apply app_nil_r|].
      destruct (idle a (in_eq _ _)) as [[_ moving]%filter_In _]. unfold is_looping in moving.
      now rewrite staying, andb_false_r in moving. }
    assert (given_up : is_abandoned u g = true).
    { destruct arrived as [(? & ? & ? & last) _]. unfold action_at, stays in *.
      cbn [trace execution_of thread_of index_of] in last.
      rewrite history_at_stop in last. destruct (history _) as [| a rest]; [easy|]. cbn [rev] in last.
      rewrite last_length, nth_error_app2, Nat.sub_diag in last by easy. injection last as ->.
      unfold is_abandoned. now rewrite <- (proj1 named). }
    destruct (later_trace n u) as (more & longer & idle). exists u. cbn [the_behaviour so_far trace execution_of] in *.
    rewrite same, longer, in_app_iff. split; [| now intros [| []%idle]].
    assert (own : forall s g i, arrival (execution_of L (logged stop)) (Event t (pred (length (trace_in
      (logged stop) t)))) s g i <->
                                arrival (so_far the_behaviour n) (Event t (pred (length (trace_in
                                  (logged stop) t)))) s g i)
      by (unfold arrival, action_at; cbn; now rewrite same).
    exists s, g, round. split; [now apply own|]. do 2 (split; [assumption|]).
    intros f <- (? & s1 & s2 & i & mine%own & theirs & sites). apply (absent f eq_refl). split; [assumption|].
    exists s1, s2, i. split; [assumption|]. split; [| assumption].
    apply (arrival_kept (execution_of L (logged stop)) (so_far the_behaviour n) _ _ _ _ more longer); [| assumption].
    apply Nat.nle_gt. intros new. destruct theirs as [(? & ? & ? & late) _]. unfold action_at in late. cbn in late, new.
    rewrite longer, nth_error_app2 in late by assumption. apply nth_error_In, idle, proj2 in late. cbn in late.
    unfold may_meet in late. now rewrite given_up in late.
  Qed.

  Lemma gets_turns t n : resident the_behaviour t -> exists later, (n <= later)%nat /\
    (moves the_behaviour t later \/ Progress.has_returned the_behaviour t later \/
      blocked (so_far the_behaviour later) t).
  Proof.
    intros listed%participates. destruct (is_looping t) eqn:is_moving.
    - assert (In t looping) as among_ by now apply filter_In. pose proof among_ as [i turn]%In_nth_error.
      assert (i < length looping)%nat by (apply nth_error_Some; congruence).
      set (later := (i + n * S (length looping))%nat). exists later. split; [lia|].
      assert (next : world_at (S later) = one_step (world_at later) t).
      { cbn [world_at]. unfold later at 1. now rewrite Nat.mod_add, Nat.mod_small, turn by lia. }
      destruct (one_step_holds _ _ (always_holds later) among_) as [_ [stepped | [_ waits]]].
      + left. apply step_moves. now rewrite next.
      + right; right. apply (is_blocked_sound code), waits. apply always_holds.
    - exists n. split; [easy | right]. pose proof checked as [_ each]%andb_prop.
      apply (proj1 (forallb_forall _ _) each) in listed. rewrite is_moving in listed. unfold is_looping in is_moving.
      destruct (Replay.has_returned stop t) eqn:returned; [left | right; apply stays_blocked;
        [now destruct (stays t) | easy]].
      unfold Progress.has_returned, Replay.has_returned in *. cbn. destruct (later_trace n t) as (more & -> & _).
      rewrite history_at_stop, in_app_iff, <- in_rev. destruct (history _) as [| []]; try discriminate returned.
      left; left; reflexivity.
  Qed.

  Theorem behaviour_is_fair : fair k the_behaviour.
  Proof.
    pose proof (fun n => log_is_valid _ _ _ (is_sound _ (always_holds n))) as ok. split.
    - intros n. split; [| reflexivity]. apply world_executes; [assumption | | apply fresh_reads_allowed |];
        [apply always_holds.. | unfold arranged_in; now rewrite any_elements].
    - intros t. apply replayed.
    - intros u n. unfold rests. cbn [the_behaviour so_far state_at execution_of trace].
      destruct (each_moment n) as [-> | [t stepped]]; [now right|].
      destruct (same_thread_spec t u) as [<- | other]; [left | right].
      + now apply step_moves.
      + destruct stepped as (v & a & next & more & _ & -> & effect). rewrite trace_in_app.
        destruct (effect u) as [-> ->].
        destruct (same_thread_spec t u); [easy | now rewrite app_nil_r].
    - intros t n acting. split; [now apply (active_threads_launched L _ (ok n))|]. cbn in acting.
      destruct (later_trace n t) as ([| a more] & longer & idle); [rewrite longer, app_nil_r in acting|].
      + destruct (trace_in (logged stop) t) as [| a rest] eqn:early; [easy|].
        destruct (in_trace (logged stop) t a) as (x & listed & <- & _); [rewrite early; now left|].
        pose proof checked as [[entries _]%andb_prop _]%andb_prop.
        now apply (proj1 (forallb_forall _ _) entries), andb_prop in listed.
      + now destruct (idle a (in_eq _ _)) as [[[]%participates _]%filter_In _].
    - exact gets_turns.
    - intros n. exists n. intros later w r [more longer]%log_grows early late
        (_ & reading & writing & p & offset & in_r & in_w & overwritten).
      cbn [the_behaviour so_far] in *. set (log := logged (world_at later)) in *. specialize (ok later) as valid_.
      fold log in valid_.
      pose proof (acts_listed L log valid_ r (reads_acts _ _ reading)) as listed.
      apply (proj1 (Forall_forall _ _) (ordinary _ (always_holds later))) in listed as fresh.
      unfold is_ordinary in fresh.
      enough (In (entry_at log w) (missed (entry_at log r))) by now destruct (missed _).
      apply (read_source L log valid_ r p offset); auto; [| destruct (source _ r offset); [apply overwritten | easy]].
      apply happens_iff in early; [| easy]. unfold earlier. rewrite <- (entry_at_event (logged (world_at n)) w) at 1.
      rewrite (entry_at_listed L log) by (rewrite ?longer, ?in_app_iff; auto; now rewrite <- longer).
      assert (split_ : In (entry_at log r) (more ++ logged (world_at n))) by (rewrite <- longer;
        apply (acts_listed L log (ok later)), reads_acts, reading).
      apply in_app_or in split_ as [new | old]; [eapply (times_rise L); eauto; rewrite <- longer; apply ok|].
      destruct late. apply happens_iff; [easy|]. now rewrite <- (entry_at_event log r), (entry_at_listed L).
  Qed.

  Theorem behaviour_hangs promise : follows_residency promise the_behaviour ->
    ~ hang_free_among no_load_buffering promise k.
  Proof.
    intros follows_ free.
    pose proof checked as [[_ (t & listed%participates & live)%any_iff]%andb_prop _]%andb_prop.
    apply (free the_behaviour behaviour_is_fair follows_) with (t := t); [| assumption |].
    - intros n. apply log_has_no_load_buffering, (is_sound _ (always_holds n)).
    - intros n. unfold Progress.has_returned. cbn. destruct (later_trace n t) as (more & -> & idle).
      intros [returned | []%idle]%in_app_or; [| easy].
      apply (returned_is_last _ _ _ _ (really_runs _ _ _ _ _ (threads_up_to_date _ _ _ replayed t))) in returned as
        [earlier_ whole].
      unfold Replay.has_returned in live. now rewrite <- (rev_involutive (history _)), <- history_at_stop, whole,
        rev_unit in live.
  Qed.
End Hang.

(** Reads that go on for ever cannot be listed, so the kernel must leave out what it assumes of their order. *)
Definition check_hang (promise : residency) (k : kernel) (H : hang) : judgement :=
  let L := launch_for k (launched_as (lead_up H)) in
  let enough_blocks := match promise with Together => volume (grid_dim L) <=? first_blocks H | _ => true end in
  if negb (admitted k L && enough_blocks) then LaunchNotAdmitted else
  if match arrangements k with [] => false | _ => true end then LaunchNotAdmitted else
  match replay (body k) L (constant None) (schedule (lead_up H)) with
  | inr stuck => Stuck (Zpos stuck)
  | inl stop =>
      if negb (checksum (logged stop) =? expected_sum (lead_up H)) then OtherValues else
      if never_ends L H stop then Confirmed else NoViolation
  end.

Theorem hang_without_load_buffering promise k H : check_hang promise k H = Confirmed ->
  ~ hang_free_among no_load_buffering promise k.
Proof.
  unfold check_hang. set (L := launch_for k _). destruct (admitted k L && _) eqn:allowed; [| easy].
  apply andb_prop in allowed as [allowed%admitted_sound enough_].
  destruct (arrangements k) eqn:any_elements; [| easy].
  pose proof (replay_sound (body k) L (constant None) (launch_holds_bytes _ _) (schedule (lead_up H))) as replayed.
  destruct (replay _ _ _ _) as [stop |]; [| easy]. cbn [negb]. destruct (_ =? _); [| easy].
  destruct (never_ends L H stop) eqn:checked; [intros _ | easy].
  apply (behaviour_hangs k L H stop allowed any_elements (launch_holds_bytes _ _) replayed checked).
  destruct promise; cbn [follows_residency the_behaviour started behaviour_launch]; intros; rewrite ?Z.ltb_lt,
    ?Z.leb_le in *; try easy; lia.
Qed.

Theorem hang_confirmed promise k H : check_hang promise k H = Confirmed -> ~ hang_free promise k.
Proof. intros hangs%hang_without_load_buffering free. apply hangs. intros C ? ? _. now apply free. Qed.
