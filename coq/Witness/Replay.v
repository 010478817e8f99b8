(** Runs a kernel under a schedule, with the very [step] of its semantics, and logs what happens. *)

From Coq Require Import ZArith Bool Lia List.
From Cuq Require Export Witness.Reads Witness.Arrivals.
Import ListNotations.
Local Open Scope Z_scope.

(** [turn_count] threads of a block, from [turn_rank] upwards, each act [turn_limit] times or until
    they arrive at a meeting or return. *)
Record turns := Turns { turn_block : Z; turn_rank : Z; turn_count : Z; turn_limit : Z }.

(** * One thread by itself *)

Inductive settled := About (probe : action) (ready : state) | Silent (later : state) | Stopped.

(** Takes up to [2 ^ depth] silent steps, in which every [Havoc] gives 0. [probe] is the action that
    comes next if its value is 0 too, which tells where it would read. *)
Fixpoint settle (c : context) (depth : nat) (now : state) : settled :=
  match depth with
  | O => Silent now
  | S less =>
      match step c now 0 with
      | None => Stopped
      | Some (Some probe, _) => About probe now
      | Some (None, next) => match settle c less next with Silent later => settle c less later | other => other end
      end
  end.

Lemma settle_sound c from trace depth : forall now, runs c from trace now ->
  match settle c depth now with
  | About probe ready => runs c from trace ready /\ exists next, step c ready 0 = Some (Some probe, next)
  | Silent later => runs c from trace later
  | Stopped => True
  end.
Proof.
  induction depth as [| less IH]; intros now running; cbn [settle]; [easy |].
  destruct (step c now 0) as [[[probe |] next] |] eqn:stepped; [eauto | | easy].
  pose proof (runs_more _ _ _ _ _ _ _ running stepped) as further. cbn in further. rewrite app_nil_r in further.
  apply IH in further. destruct (settle c less next); auto. now apply IH.
Qed.

Definition answers (probe : action) (v : Z) (a : action) : Prop :=
  match probe with
  | Accessed _ Write _ _ _ _ _ _ | Fenced _ _ _ | Arrived _ _ _ _ _ | Returned | Failed _ | Operated _ _ _ =>
      a = probe
  | Accessed s k q b offset width _ _ => exists written, a = Accessed s k q b offset width v written
  | Left _ => a = Left v
  end.

Lemma step_answers c now probe v a next next' :
  step c now 0 = Some (Some probe, next) -> step c now v = Some (Some a, next') -> answers probe v a.
Proof.
  unfold step. destruct (todo now) as [| [[] | |] rest]; try easy;
    repeat match goal with |- context [if ?test then _ else _] => destruct test end;
    intros [= <- _] [= <- _]; cbn; eauto.
Qed.

(** * All threads together *)

Record progress := Progress { current : state; history : list action; actions : nat; last_entry : option entry }.

Record world := World {
  logged : list entry;
  clock : positive;
  threads : table progress;
  writes_so_far : stores;
  meetings_so_far : meetings
}.

Definition thread_key (t : thread) : key := [gpu t; block t; rank t].
Definition progress_of (w : world) (t : thread) : progress := lookup (threads w) (thread_key t).

Definition joining (t : thread) (a : action) (before : list action) : option meeting :=
  match a with Arrived s g _ _ _ => Some (meeting_of t s g (arrivals g before)) | _ => None end.

Definition may_join (ms : meetings) (x : entry) : bool :=
  match joined x with Some m => awaits m (who x) && negb (lookup (over ms) (meeting_key m)) | None => true end.

Definition pauses (a : action) : bool := match a with Arrived _ _ _ _ _ | Returned => true | _ => false end.

Definition is_launched (L : launch) (t : thread) : bool :=
  (gpu t =? 0) && (0 <=? block t) && (block t <? volume (grid_dim L)) && (0 <=? rank t) &&
    (rank t <? volume (block_dim L)).

Lemma is_launched_sound L t : is_launched L t = true -> launched L t.
Proof. unfold is_launched, launched. rewrite !andb_true_iff, Z.eqb_eq, !Z.leb_le, !Z.ltb_lt. tauto. Qed.

Lemma arrivals_rev g actions : arrivals g (rev actions) = arrivals g actions.
Proof.
  unfold arrivals. induction actions as [| a rest IH]; [easy |]. cbn. rewrite filter_app, app_length, IH.
  cbn. destruct (arrives_in g a); cbn; lia.
Qed.

Section Replay.
  Variables (code : stmt) (L : launch).
  (** The horizon of each stale read, by its time. *)
  Variable horizons : table (option Z).

  Definition beginning : world :=
    World [] 1 (constant (Progress (start code) [] 0 None)) (constant []) no_meetings.

  Definition view_for (w : world) (t : thread) (probe : action) : view :=
    match probe with
    | Accessed _ (Read | Atom | Red) _ b offset width _ _ =>
        let now := Zpos (clock w) in
        let horizon := match lookup horizons [now] with Some earlier => earlier | None => now end in
        view_of L (writes_so_far w) horizon (Footprint (place_for t b) offset width)
    | _ => no_view
    end.

  Definition extend (w : world) (me : progress) (x : entry) (next : state) : world :=
    World (x :: logged w) (Pos.succ (clock w))
      (bind (threads w) (thread_key (who x)) (Progress next (act x :: history me) (S (actions me)) (Some x)))
      (store (writes_so_far w) x) (attend (meetings_so_far w) x).

  (** The thread's next action, and the world after it. *)
  Definition advance (w : world) (t : thread) : option (action * world) :=
    let c := context_of L t in
    let me := progress_of w t in
    match settle c 26 (current me),
      depart L (meetings_so_far w) (fun u => last_entry (progress_of w u)) (last_entry me) with
    | About probe ready, Some (leaving, taken) =>
        let v := view_for w t probe in
        match step c ready match probe with Left _ => taken | _ => value_seen v end with
        | Some (Some a, next) =>
            let x := Entry (Node (Event t (actions me)) (label_for t a)) (clock w) a
                       (joining t a (history me)) leaving (seen_at v) (all_seen v) (unseen v) in
            let later := extend w me x next in
            if may_join (meetings_so_far later) x then Some (a, later) else None
        | _ => None
        end
    | _, _ => None
    end.

  (** A replay that cannot go on gives the time at which it stuck. *)
  Definition outcome : Type := world + positive.

  Fixpoint take_turn (limit : nat) (t : thread) (w : world) : outcome :=
    match limit with
    | O => inl w
    | S less =>
        match advance w t with
        | Some (a, later) => if pauses a then inl later else take_turn less t later
        | None => inr (clock w)
        end
    end.

  Definition has_returned (w : world) (t : thread) : bool :=
    match history (progress_of w t) with Returned :: _ => true | _ => false end.

  Definition offer_turn (limit : nat) (b : Z) (so_far : outcome) (r : Z) : outcome :=
    let t := Thread 0 b r in
    match so_far with
    | inl w => if has_returned w t then so_far else if is_launched L t then take_turn limit t w else inr (clock w)
    | inr _ => so_far
    end.

  Definition take_turns (so_far : outcome) (next : turns) : outcome :=
    fold_left (offer_turn (Z.to_nat (turn_limit next)) (turn_block next))
      (range (turn_rank next) (turn_count next)) so_far.

  Definition replay (schedule : list turns) : outcome := fold_left take_turns schedule (inl beginning).

  (** * A replay gives a valid log of real runs *)

  Hypothesis memory_holds_bytes : forall p offset, 0 <= memory L p offset < 256.

  Record up_to_date (log : list entry) (t : thread) (me : progress) : Prop := {
    history_is_trace : rev (history me) = trace_in log t;
    actions_counted : actions me = length (trace_in log t);
    last_is_latest : last_entry me = latest log t;
    really_runs : runs (context_of L t) (start code) (trace_in log t) (current me)
  }.

  Record sound (w : world) : Prop := {
    log_is_valid : valid L (logged w);
    clock_ahead : forall y, In y (logged w) -> (time y < clock w)%positive;
    threads_up_to_date : forall t, up_to_date (logged w) t (progress_of w t);
    writes_indexed : indexes (writes_so_far w) (logged w);
    meetings_tracked : tracks L (meetings_so_far w) (logged w)
  }.

  Lemma beginning_sound : sound beginning.
  Proof.
    split; cbn [beginning logged writes_so_far meetings_so_far]; [constructor | easy | | | apply tracks_nothing].
    - intros t. unfold progress_of, beginning; cbn [threads]. rewrite lookup_constant. split; constructor.
    - intros p offset. apply lookup_constant.
  Qed.

  Lemma extend_sound w (x : entry) next : sound w -> follows L (logged w) x -> time x = clock w ->
    tracks L (attend (meetings_so_far w) x) (x :: logged w) ->
    runs (context_of L (who x)) (start code) (trace_in (logged w) (who x) ++ [act x]) next ->
    sound (extend w (progress_of w (who x)) x next).
  Proof.
    intros [ok ahead known indexed _] follower now tracked running.
    split; cbn [extend logged clock writes_so_far meetings_so_far]; auto using valid_cons, store_indexes.
    - intros y [<- | ?%ahead]; lia.
    - intros t. unfold progress_of at 1; cbn [extend threads]. rewrite lookup_bind.
      destruct (known t) as [past count previous ?].
      destruct (same_key_spec (thread_key (who x)) (thread_key t)) as [same | other].
      + assert (who x = t) as is_t by (destruct (who x), t; now injection same as -> -> ->).
        split; cbn [trace_in latest find history actions last_entry current rev];
          rewrite (proj2 (same_thread_iff _ _) is_t); subst t; now rewrite ?last_length, ?past, ?count.
      + split; cbn [trace_in latest find]; destruct (same_thread_spec (who x) t); auto; congruence.
  Qed.

  Lemma view_for_sound w t probe v (x : entry) : sound w -> let seen := view_for w t probe in
    answers probe match probe with Left _ => v | _ => value_seen seen end (act x) -> what x = label_for t (act x) ->
    source_at x = seen_at seen -> sources x = all_seen seen -> missed x = unseen seen ->
    reads_properly L (logged w) x.
  Proof.
    intros [] seen answer. destruct probe as [s [] q b offset width ? ? | | | | | |]; cbn [answers] in answer;
      try (apply ex_ind with (2 := answer); clear answer; intros ? answer); rewrite answer; intros label;
      try (intros _ _ _ ? ?; unfold is_read; now rewrite label); eapply view_reads_properly; eauto.
  Qed.

  Lemma advance_sound w t a later : sound w -> launched L t -> advance w t = Some (a, later) -> sound later.
  Proof.
    intros so_far running. unfold advance. destruct (threads_up_to_date w so_far t) as [past count previous ran].
    apply (settle_sound _ _ _ 26) in ran. destruct (settle _ 26 _) as [probe ready | |]; try easy.
    destruct ran as (ran & after_probe & probed). rewrite previous.
    destruct (depart _ _ _ _) as [[leaving taken] |] eqn:departing; [| easy].
    destruct (step _ ready match probe with Left _ => _ | _ => _ end) as [[[done |] next] |] eqn:stepped; try easy.
    pose proof (step_answers _ _ _ _ _ _ _ probed stepped) as answer.
    set (x := Entry _ _ _ _ _ _ _ _). destruct (may_join _ x) eqn:joinable; [| easy]. intros [= _ <-].
    assert (forall v, done = Left v -> v = taken) as takes
      by (intros v ->; destruct probe as [? [] | | | | | |]; inversion answer; congruence).
    destruct (depart_sound L _ _ _ x taken (meetings_tracked w so_far)
      (fun u => last_is_latest _ _ _ (threads_up_to_date w so_far u)) departing takes) as [departs gathering].
    pose proof (attend_tracks L _ _ x (meetings_tracked w so_far) gathering) as tracked.
    apply (extend_sound w x); auto; [| exact (runs_more _ _ _ _ _ _ _ ran stepped)].
    split; auto; [apply so_far | | now apply (view_for_sound w t probe taken)].
    unfold arrives_properly, may_join in *. change (who x) with t in *. rewrite <- past.
    cbn [act joined x] in joinable |- *. destruct done; try easy. cbn [joining] in joinable |- *.
    rewrite arrivals_rev.
    apply andb_true_iff in joinable as [self still_open]. repeat split; auto.
    intros y listed left. cbn [extend meetings_so_far] in still_open.
    now rewrite (departures_tracked _ _ _ tracked y) in still_open.
  Qed.

  Definition sound_so_far (so_far : outcome) : Prop := match so_far with inl w => sound w | inr _ => True end.

  Lemma take_turn_sound limit t : launched L t -> forall w, sound w -> sound_so_far (take_turn limit t w).
  Proof.
    intros running. induction limit as [| less IH]; intros w so_far; cbn [take_turn]; [easy |].
    destruct (advance w t) as [[a later] |] eqn:advanced; [| easy]. apply advance_sound in advanced; auto.
    destruct (pauses a); auto.
  Qed.

  Lemma fold_left_keeps {A B} (P : A -> Prop) (f : A -> B -> A) : (forall a b, P a -> P (f a b)) ->
    forall l a, P a -> P (fold_left f l a).
  Proof. induction l; cbn; auto. Qed.

  Theorem replay_sound schedule : sound_so_far (replay schedule).
  Proof.
    apply (fold_left_keeps sound_so_far); [| exact beginning_sound]. intros so_far next.
    apply (fold_left_keeps sound_so_far).
    intros [w |] r ?; [| easy]. unfold offer_turn. destruct (has_returned _ _); [easy |].
    destruct (is_launched _ _) eqn:running; [| easy]. auto using take_turn_sound, is_launched_sound.
  Qed.
End Replay.
