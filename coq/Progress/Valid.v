(** The rules of [Waits.v] are valid at a standstill without races. *)

From Coq Require Import ZArith Bool List Lia Relations FinFun.
From Cuq Require Export Progress.Ending Progress.Current Progress.Waits Protocol.Valid.
Import ListNotations.

Section Valid.
  Context {k descriptions counters S} (given : set_up k descriptions counters S).
  Variables (P : polling) (margin : nat) (promise : residency) (running : thread -> Prop).
  Local Notation X := (run S).
  Local Notation G := (graph_of X).

  Definition misses_no_change (r : event) : Prop := forall w, changes_memory P X w -> ~ overlooks X r w.

  Definition is_resting (e : event) : Prop :=
    e = last_of X (thread_of e) /\ (act X e = Returned \/ blocked X (thread_of e)) \/ spins_at P margin X e.

  Definition may_count_on (a b : Z) : Prop :=
    match promise with
    | AnyOrder => b = a
    | InOrder => 0 <= b <= a
    | Together => 0 <= b < volume (grid_dim (launch_of X))
    end%Z.

  Hypothesis stuck : is_stuck P margin X running.
  Hypothesis promised : forall t u, running t -> may_count_on (block t) (block u) -> launched (launch_of X) u ->
    running u.
  Hypothesis all_early : forall e, happens G e -> time S e < horizon S.
  Hypothesis current_right : forall e, happens G e -> (is_current_at S e = true <-> (reads G e ->
    (0 < width_of (cell X e))%Z -> misses_no_change e)).
  Hypothesis rests_right : forall e, happens G e -> (rests_at S e = true <-> is_resting e).

  Let runs_ := executed _ _ _ _ given.

  Lemma is_running e : happens G e -> running (thread_of e).
  Proof. intros within%happens_index. apply (acting_have_started _ _ _ _ stuck). intros empty.
  now rewrite empty in within. Qed.

  Lemma polling_event e : spins_at P margin X e -> happens G e /\ is_reading (act X e) = true /\
    exists s condition, In (s, condition) (polls P) /\ mark_of (act X e) = Some (operation_at s) /\
      eval (context_of (launch_of X) (thread_of e)) (reading (past_of X e) (act X e)) condition <> 0%Z.
  Proof.
    destruct e as [t i]. intros [(past & a & rest & whole & index & failed) _].
    simpl in whole, index. subst i. apply event_in in whole as [action past_]. unfold act. rewrite action, past_.
    split; [apply happens_action; eauto|]. unfold fails, condition_at, site_in in failed.
    destruct (mark_of a) as [[| s |]|]; try discriminate. destruct (is_reading a); [| discriminate].
    destruct (Obligations.lookup s _) as [condition|] eqn:found; [| discriminate]. apply lookup_in in found.
    apply truth_spec in failed. eauto 6.
  Qed.

  Lemma blocked_arrives t : blocked X t -> happens G (last_of X t) /\ is_arrival (act X (last_of X t)) = true.
  Proof.
    intros (? & (? & ? & ? & [(? & ? & ? & action) _] & _) & _).
    fold (last_of X t) in action. unfold act. rewrite happens_action, action. eauto.
  Qed.

  Lemma rests_somewhere t : running t -> exists e, thread_of e = t /\ happens G e /\ rests_at S e = true.
  Proof.
    intros started_. enough (exists e, thread_of e = t /\ happens G e /\
      is_resting e) as (e & ? & ? & ?%rests_right) by eauto.
    destruct (all_stand_still _ _ _ _ stuck t started_) as [(past & rest & whole)%in_split | [waits | [i spins_]]].
    - destruct (threads_run _ _ runs_ t) as [now ran].
      destruct rest; [| now destruct (runs_adjacent _ _ _ _ ran _ _ _ _ whole)].
      exists (Event t (length past)). unfold is_resting, last_of, act.
      rewrite happens_action, (proj1 (event_in _ _ _ _ _ whole)).
      simpl. rewrite whole, last_length. eauto 7.
    - exists (last_of X t). split; [reflexivity|]. split; [now apply blocked_arrives | left; auto].
    - exists (Event t i). split; [reflexivity|]. split; [now apply polling_event | now right].
  Qed.

  Section Known.
    Context {W : world} (all_real : real S W).
    Local Notation says := (states S W).

    Lemma says_polled i : is_reading (act X (W i)) = true ->
      says (any_of (map (fun poll => bears (operation_at (fst poll)) i) (polls P))) <->
        condition_at P (act X (W i)) <> None.
    Proof.
      intros reading. rewrite states_any, Exists_map, Exists_exists. unfold condition_at, site_in. rewrite reading.
      split.
      - intros ([s e] & [? found]%in_lookup & ->%says_bears). unfold operation_at. cbn [fst]. now rewrite found.
      - destruct (mark_of _) as [[| s |]|] eqn:here; try easy.
        destruct (Obligations.lookup s _) as [e|] eqn:found; [| easy].
        exists (s, e). split; [now apply lookup_in | now apply says_bears].
    Qed.

    Lemma says_only_reads i : says (only_reads P i) <-> is_reading (act X (W i)) &&
      changes_nothing P (act X (W i)) = true.
    Proof.
      unfold changes_nothing, only_reads. generalize (says_polled i). cbn [states].
      generalize (says (any_of (map (fun poll => bears (operation_at (fst poll)) i) (polls P)))).
      intros polled. simpl. destruct (Z.eqb_spec (Z.min (value_in (act X (W i))) (ceiling P)) (Z.min (written_in
        (act X (W i))) (ceiling P))),
        (is_reading _), (is_writing _), (condition_at _ _); simpl; intuition congruence.
    Qed.

    Lemma says_alters i : says (alters P i) <-> changes_memory P X (W i).
    Proof.
      unfold alters. cbn [states]. rewrite says_only_reads. unfold changes_memory, changes_nothing, condition_at. simpl.
      destruct (is_reading _), (is_writing _), (site_in _) as [s|]; try destruct (Obligations.lookup s _);
        try destruct (_ =? _)%Z;
        simpl; intuition congruence.
    Qed.

    Lemma spinning_idles last i : spins_at P margin X (W last) -> thread_of (W last) = thread_of (W i) ->
      index_of (W last) <= index_of (W i) + margin -> (says (is Fences i) \/ says (only_reads P i)) /\
        says (is Current i).
    Proof.
      intros [_ recent] same near. rewrite same in recent.
      destruct (recent (index_of (W i)) _ (action_of all_real i) near) as [idle current_]. split.
      - rewrite says_only_reads. unfold is_effect in idle. simpl.
        destruct (act X (W i)); auto; right; now apply negb_false_iff.
      - apply current_right; [apply all_real|]. intros reading wide w changing stale%overlooks_fr; auto.
        apply (current_ w changing). now destruct (W i).
    Qed.

    Lemma reading_spins i : says (is Rests i) -> says (is Reads i) -> spins_at P margin X (W i).
    Proof.
      intros [[last [returned | [_ arrives]%blocked_arrives]] |]%(rests_right _ (all_real i)) reading; [| | assumption];
        simpl in reading; [now rewrite returned in reading | rewrite <- last in arrives; now destruct (act X (W i))].
    Qed.

    Lemma as_term_value i e : forall t, as_term i e = Some t ->
      value S W t = eval (context_of (launch_of X) (thread_of (W i))) (reading (past_of X (W i)) (act X (W i))) e.
    Proof.
      assert (closed : forall e t, (if expr_eqb (without_variables e) e then Some (Within i e) else None) = Some t ->
        value S W t = eval (context_of (launch_of X) (thread_of (W i))) (reading (past_of X (W i)) (act X (W i))) e).
      { clear e. intros e t. destruct (expr_eqb _ _) eqn:same; [intros [= <-] | discriminate].
        apply expr_eqb_eq in same.
        cbn [value]. unfold seen_by. rewrite <- same. now rewrite !without_variables_eval. }
      induction e as [| x | | | op a left_ b right_ | | | |]; try apply closed; intros t.
      - now intros [= <-].
      - destruct x as [[]|[]|]; intros [= <-]; try reflexivity. simpl.
        now rewrite history_clock, (past_length all_real).
      - cbn [as_term]. destruct (as_term i a), (as_term i b); intros [= <-]. simpl. now rewrite left_, right_.
    Qed.
  End Known.

  Variable W : world.
  Hypothesis all_real : real S W.
  Local Notation valid := (@valid S W).
  Local Notation as_is := (joined (W 0) (W 0) W).

  Lemma final_valid i block_ rank_ : valid (final promise (old i) (relocate old block_) (relocate old rank_)).
  Proof.
    apply valid_unless; [assumption|]. cbn [states]. rewrite !lifted_value. intros [started_ ranked].
    destruct (is_launched given all_real i) as (_ & within & _).
    assert (counts : may_count_on (block (thread_of (W i))) (value S W block_)).
    { unfold may_count_on, has_started in *.
      destruct promise; cbn [states] in started_; now rewrite !lifted_value in started_. }
    destruct (rests_somewhere (Thread 0 (value S W block_) (value S W rank_))) as (e & thread & real_ & rests_).
    { apply (promised (thread_of (W i))); auto using is_running. unfold may_count_on in counts.
      split; [reflexivity|]. split; [destruct promise; simpl; lia | exact ranked]. }
    apply (valid_by W all_real e e 0); auto. intros _.
    repeat constructor; [| | exact rests_]; cbn [states]; rewrite lifted_value; simpl; now rewrite thread.
  Qed.

  Lemma standing_valid i : valid (standing descriptions P (old i)).
  Proof.
    destruct (states_or_not S as_is (is Rests (old i))) as [resting | no]; [| apply valid_as_is; [assumption | left;
      now repeat constructor]].
    apply (rests_right _ (all_real i)) in resting as [[last [returned | waits]] | spins_].
    - apply valid_as_is; [assumption|]. right; left. repeat constructor; simpl; now rewrite returned.
    - destruct (blocked_by_spinning _ _ _ _ stuck _ (is_running _ (all_real i)) waits) as (u & mate & j & spins_).
      destruct (polling_event _ spins_) as (real_u & reading & _). exists (Event u j), (Event u j).
      do 2 (split; [assumption|]).
      destruct (description_valid given (joined_real W all_real _ _ real_u real_u) (old i)) as
        (d & listed & meets & fit).
      do 2 right. apply Exists_app. right. apply Exists_map, Exists_exists. exists d. split.
      { apply filter_In. split; [assumption|]. apply meets. simpl. rewrite last. now apply blocked_arrives. }
      apply Forall_app. split; [repeat constructor; auto; apply rests_right; [| right]; assumption|].
      apply Forall_app. split; [| exact fit].
      apply Forall_inv in fit. destruct (statement d) as [| | | | | | | | | s ? [] | | | | | | |]; repeat constructor.
      apply says_bears in fit. simpl in fit |- *. rewrite last in fit |- *.
      now apply (nobody_passes k X runs_ (converges _ _ _ _ given)).
    - apply valid_as_is; [assumption|]. intros real_.
      destruct (polling_event _ spins_) as (_ & reading & s & condition & listed & here & met).
      do 2 right. apply Exists_app. left. apply Exists_map, Exists_exists. exists (s, condition). split; [assumption|].
      destruct (spinning_idles real_ (old i) (old i) spins_ eq_refl) as [idle current_]; [lia|]. apply Forall_app.
      split.
      + repeat apply Forall_cons; [now apply says_bears | | assumption | easy].
        destruct idle as [fence |]; [simpl in fence; now destruct (act X (W i)) | assumption].
      + destruct (as_term _ _) eqn:term_; repeat constructor.
        now rewrite states_value, (as_term_value real_ _ _ _ term_).
  Qed.

  Lemma fed_by w e : supplies X (is_whole_source S) w e -> happens G e ->
    states S (joined w e W) (continues new other) ->
    reads_from X (Some w) e /\ reads G w /\ writes G w /\ cell X w = cell X e /\
      written_in (act X w) = value_in (act X e).
  Proof.
    intros from real_ link. destruct (continued given W all_real _ _ from real_ link) as (? & whole_ & _).
    destruct from as (? & _ & read & whole).
    destruct (whole whole_), (whole_source_ordered given W all_real _ _ read whole_).
    auto.
  Qed.

  Lemma behind_says x e r : reads G e -> cell X e = cell X (W r) -> writes G e \/ e = W r ->
    Forall (states S (joined x e W)) (behind (old r)).
  Proof.
    intros reading same origin. repeat apply Forall_cons; [now apply says_reads | now apply says_same_cell | | easy].
    destruct origin as [| ->]; [left; now apply says_writes | now right].
  Qed.

  Lemma lasting_valid r : valid (lasting k P (old r)).
  Proof.
    apply valid_unless; [assumption|]. intros ((_ & _ & wide) & current_ & idle%says_only_reads).
    cbn [joined old] in idle.
    change (0 < width_of (cell X (W r)))%Z in wide. change (is_current_at S (W r) = true) in current_.
    assert (alike : cell X (W r) = cell X (W r) /\
      Z.min (value_in (act X (W r))) (ceiling P) = Z.min (value_in (act X (W r))) (ceiling P)) by auto.
    assert (origin : writes G (W r) \/ W r = W r) by now right.
    revert alike origin current_ idle. generalize (W r) at 1 3 5 6 8 9 10. intros e.
    induction e as [e step] using (well_founded_induction (Wf_nat.well_founded_ltof _ (time S))).
    intros [same equal] origin current_ [reading%reads_iff unchanged]%andb_prop.
    destruct (access_cell X e) as [_ real_e]; [auto|].
    assert (found : forall x, Forall (states S (joined x e W))
      (is Current other :: only_reads P other :: (level P (Of Value other) = level P (Of Value
        (old r)))%term :: behind (old r))).
    { intros x. constructor; [assumption|]. constructor; [| constructor; [assumption | now apply behind_says]].
      apply says_only_reads, andb_true_intro. split; [now apply reads_iff | assumption]. }
    rewrite <- same in wide. destruct (origin_of given W all_real e) as [fresh | [w from]]; auto.
    - apply (valid_by W all_real e e 0); auto. intros real_. apply Forall_app.
      split; [auto | now apply (untouched_says given)].
    - pose proof (supplier_happens _ _ from) as real_w.
      destruct (states_or_not S (joined w e W) (continues new other /\ only_reads P new)) as [[link idle] | stops_].
      + destruct (fed_by _ _ from real_e link) as (feeds & ? & writing & alike & value_).
        apply (step w); [exact (supplies_sooner given _ _ from) | | now left | | now apply says_only_reads in idle].
        * split; [congruence|]. destruct idle as [_ [[] | [_ kept]]];
            [now apply writes_iff in writing | simpl in kept; congruence].
        * apply current_right; [assumption|]. intros _ _ v changing older.
          apply (overlooked_onwards k X runs_ (time S) (horizon S) (no_early_race _ _ _ _ given) all_early w e v); auto;
            [unfold changes_memory in changing; congruence | now apply current_right].
      + apply (valid_by W all_real w e 1); auto. intros real_. constructor; [assumption|].
        apply Forall_app. split; [auto | now apply (supplies_says given real_)].
  Qed.

  (** * Counting *)

  Definition is_among (marks : list mark) (a : action) : bool := existsb (fun m => marked m a) marks.

  Definition visits_of (marks : list mark) (t : thread) : list event :=
    filter (fun e => is_among marks (act X e)) (map (Event t) (seq 0 (length (trace X t)))).

  Definition visits_in (marks : list mark) (actions : list action) : Z :=
    fold_right (fun m sum => history actions (visits m) + sum)%Z 0%Z marks.

  Lemma visits_added marks actions : NoDup marks ->
    visits_in marks actions = Z.of_nat (length (filter (is_among marks) actions)).
  Proof.
    induction 1 as [| m marks new_ _ IH]; [now induction actions|]. cbn [visits_in fold_right].
    fold (visits_in marks actions). rewrite IH, history_visits, <- Nat2Z.inj_add. f_equal. clear IH.
    induction actions as [| a rest IH]; [reflexivity|]. cbn [filter is_among existsb]. fold (is_among marks a).
    destruct (marked m a) eqn:own, (is_among marks a) eqn:other_; cbn [orb length]; try lia.
    apply existsb_exists in other_ as (m' & listed & also). unfold marked in own, also.
    destruct (mark_of a); [| discriminate]. apply Pos.eqb_eq in own, also. congruence.
  Qed.

  Lemma visits_counted marks e :
    (visits_in (nodup Pos.eq_dec marks) (past_of X e) <= Z.of_nat (length (visits_of marks (thread_of e))))%Z.
  Proof.
    rewrite visits_added by apply NoDup_nodup. apply inj_le. unfold past_of. set (t := thread_of e).
    rewrite (filter_ext _ (is_among marks)).
    2: { intros a. apply eq_true_iff_eq. unfold is_among. rewrite !existsb_exists. now setoid_rewrite nodup_In. }
    transitivity (length (filter (is_among marks) (trace X t))).
    { rewrite <- (firstn_skipn (index_of e) (trace X t)) at 2. rewrite filter_app, app_length. lia. }
    apply Nat.eq_le_incl. unfold visits_of.
    assert (whole : trace X t = map (fun i => act X (Event t i)) (seq 0 (length (trace X t)))).
    { unfold act, action_at. simpl. induction (trace X t) as [| a rest IH]; [reflexivity|]. simpl.
      rewrite <- seq_shift, map_map. now f_equal. }
    rewrite whole at 1. induction (seq 0 _) as [| i rest IH] in |- *; [reflexivity|]. simpl.
    destruct (is_among _ _); simpl; auto.
  Qed.

  Lemma all_visits_value W' marks i :
    value S W' (all_visits marks i) = visits_in (nodup Pos.eq_dec marks) (past_of X (W' i)).
  Proof. unfold all_visits, visits_in. induction (nodup _ _) as [| m rest IH]; [reflexivity|]. simpl. now rewrite IH. Qed.

  Lemma many_visits m rank_ each (count : nat) : (forall b, b < count -> running (Thread 0 (Z.of_nat b) rank_)) ->
    (exists e, happens G e /\ rests_at S e = true /\ rank (thread_of e) = rank_ /\
      (visits_in (nodup Pos.eq_dec m) (past_of X e) < each)%Z) \/
    exists l, NoDup l /\ (each * Z.of_nat count <= Z.of_nat (length l))%Z /\
      forall e, In e l -> happens G e /\ is_among m (act X e) = true /\ (block (thread_of e) < Z.of_nat count)%Z.
  Proof.
    induction count as [| count IH]; intros all; [right; exists []; split; [constructor | simpl; split; [lia | easy]]|].
    destruct IH as [| (l & distinct & long & members)]; auto.
    destruct (rests_somewhere _ (all count (le_n _))) as (e & thread & real_ & rests_).
    destruct (Z.lt_ge_cases (visits_in (nodup Pos.eq_dec m) (past_of X e)) each);
      [left; exists e; now rewrite thread | right].
    pose proof (visits_counted m e). assert (own : forall f, In f (visits_of m (thread_of e)) ->
      happens G f /\ is_among m (act X f) = true /\ block (thread_of f) = Z.of_nat count).
    { intros f [(i & <- & ?%in_seq)%in_map_iff ?]%filter_In. rewrite happens_index. simpl. rewrite thread in *.
      repeat split; [lia | assumption]. }
    exists (visits_of m (thread_of e) ++ l). rewrite app_length. split; [| split; [lia|]].
    - assert (once : NoDup (visits_of m (thread_of e))) by (apply NoDup_filter, Injective_map_NoDup, seq_NoDup;
        now intros ? ? [=]).
      clear - once own members distinct. induction once as [| f rest new_ _ IH]; [assumption|].
      constructor; [| auto using in_cons].
      intros [| old_%members]%in_app_or; [contradiction|]. specialize (own f (in_eq _ _)). lia.
    - intros f [?%own | ?%members]%in_app_or; intuition lia.
  Qed.

  Lemma counted_valid r m rank_ each : promise = Together ->
    valid (counted k P (old r) m (relocate old rank_) (relocate old each)).
  Proof.
    intros together. apply valid_unless; [assumption|].
    intros ((reading%says_reads & _ & wide) & current_ & idle%says_only_reads & ranked).
    cbn [states] in ranked. rewrite !lifted_value in ranked. cbn [joined old] in idle, reading.
    change (0 < width_of (cell X (W r)))%Z in wide.
    destruct (is_launched given all_real r) as (_ & within & _). set (count := volume (grid_dim (launch_of X))) in *.
    destruct (many_visits m (value S W rank_) (value S W each) (Z.to_nat count)) as [(e & real_ & ? & ? & ?) |
      (l & distinct & long & members)].
    { intros b below. apply (promised (thread_of (W r))); auto using is_running; [unfold may_count_on;
        rewrite together | split; [reflexivity | split; [| exact ranked]]];
        simpl; fold count; lia. }
    { apply (valid_by W all_real e e 0); auto. intros _.
      repeat constructor; auto; cbn [states]; now rewrite ?all_visits_value, lifted_value. }
    destruct (Forall_Exists_dec (fun e => states S (joined e e W) (alters P new /\ same_cell new (old r) /\
      Of Value new < Of Written new))) with (l := l) as [all | odd].
    { intros e. destruct (Z.eq_dec (value S (joined e e W) (alters P new /\ same_cell new (old r) /\
        Of Value new < Of Written new)) 0); [right | left]; rewrite states_value; tauto. }
    2: { apply Exists_exists in odd as (e & (real_ & here & _)%members & odd).
    apply (valid_by W all_real e e 1); auto. intros _.
         apply existsb_exists in here as (own & listed & here). unfold marked in here.
         repeat apply Forall_cons; [apply states_any, Exists_map, Exists_exists | assumption | easy].
         exists own. split; [assumption|]. apply says_bears. simpl.
         destruct (mark_of _); [now apply Pos.eqb_eq in here as -> | discriminate]. }
    assert (seen : forall w, In w l ->
      (changes_memory P X w /\ (value_in (act X w) < written_in (act X w))%Z) /\ cell X w = cell X (W r) /\
        w <> W r /\ ~ overlooks X (W r) w).
    { intros w (changing%says_alters & same%says_same_cell & rises)%(proj1 (Forall_forall _ _) all).
      apply andb_prop, proj2 in idle.
      repeat split; auto; [unfold changes_memory in changing; simpl in changing; congruence | apply current_right;
        auto]. }
    assert (gap : (value_in (act X (W r)) + value S W each * count <= value_in (act X (W r)) + Z.of_nat
      (length l))%Z) by lia.
    clear all members long idle current_. assert (origin : writes G (W r) \/ W r = W r) by now right.
    revert l distinct seen gap reading origin. generalize (eq_refl (cell X (W r))).
    generalize (W r) at 1 4 5 6 8 9 10. intros e.
    induction e as [e step] using (well_founded_induction (Wf_nat.well_founded_ltof _ (time S))).
    intros same l distinct seen gap reading origin. destruct (access_cell X e) as [_ real_e]; [auto|].
    rewrite <- same in wide.
    pose proof (fun x => behind_says x e r reading same origin) as found.
    assert (writing : forall w, changes_memory P X w -> writes G w).
    { intros w changing. apply writes_iff. unfold changes_memory, changes_nothing in changing.
      now destruct (is_writing _). }
    destruct (origin_of given W all_real e) as [fresh | [w from]]; auto.
    - destruct l as [| w ?].
      + apply (valid_by W all_real e e 2); auto. intros real_.
        constructor; [| apply Forall_app; split; [auto | now apply (untouched_says given)]].
        cbn [states value apply_binary]. rewrite lifted_value. change (value S _ (blocks _)) with count.
        cbn [length amount of_action joined other old] in gap |- *. lia.
      + destruct (seen w (in_eq _ _)) as ([? _] & ? & ? & []).
        apply (overlooks_later k X runs_ None); auto; [apply fresh | congruence | easy].
    - pose proof (supplier_happens _ _ from) as real_w.
      destruct (states_or_not S (joined w e W) (continues new other /\
        Of Value new <= Of Written new)) as [[link rises] | stops_].
      2: { apply (valid_by W all_real w e 3); auto. intros real_. constructor; [assumption|].
           apply Forall_app. split; [auto | now apply (supplies_says given real_)]. }
      destruct (fed_by _ _ from real_e link) as (feeds & reading_w & ? & alike & value_). simpl in rises.
      assert (exists rest, NoDup rest /\ incl rest l /\ ~ In w rest /\
        (value_in (act X w) + Z.of_nat (length l) <= value_in (act X e) + Z.of_nat (length rest))%Z) as
          (rest & ? & part & without & ?).
      { destruct (in_dec event_eq_dec w l) as [listed | ?]; [| exists l; repeat split; auto using incl_refl; lia].
        destruct (seen w listed) as [[_ more] _].
        apply in_split in listed as (a & b & ->). apply NoDup_remove in distinct as []. exists (a ++ b).
        rewrite !app_length. simpl.
        repeat split; auto with datatypes. lia. }
      apply (step w (supplies_sooner given _ _ from)) with (l := rest); auto; [congruence | | lia].
      intros v listed. destruct (seen v (part _ listed)) as ([] & ? & ? & fresh).
      repeat split; auto; [congruence | intros older].
      now apply (overlooked_onwards k X runs_ (time S) (horizon S) (no_early_race _ _ _ _ given) all_early w e v).
  Qed.

  Theorem all_valid r : valid (all_alternatives k descriptions counters P margin promise r).
  Proof.
    destruct r; try apply (rule_valid given W all_real).
    { destruct (rule_valid given W all_real (Running i)) as (x & y & ? & ? & [facts_ | []%Exists_nil]%Exists_cons).
      exists x, y. do 2 (split; [assumption|]). left.
      constructor; [apply says_early, all_early, all_real | assumption]. }
    destruct r as [| | last i | last i | | w r from | r from r' from' |]; cbn [all_alternatives at_rest_alternatives];
      auto using final_valid, standing_valid, lasting_valid.
    5: { pose proof (counted_valid r marks rank each). destruct promise; auto; apply valid_as_is; auto. }
    all: apply valid_as_is; [assumption|]; intros real_; left; constructor; [| easy].
    - intros (resting & polls_ & same%(says_same_thread given real_) & near & reading).
      destruct (spinning_idles real_ (old last) (old i)) as [[fence |] ?]; auto using reading_spins; [simpl in *;
        lia | | now split].
      simpl in fence, reading. now destruct (act X (W i)).
    - intros (resting & mates). pose proof mates as same%(says_same_thread given real_). simpl in same.
      destruct (le_lt_dec (index_of (W i)) (index_of (W last))); [left; simpl in *; lia | right].
      apply (rests_right _ (all_real last)) in resting as [[final_ _] | spins_].
      + pose proof (proj1 (happens_index _ _) (all_real i)). rewrite final_, same in l. simpl in l. lia.
      + split; [now apply polling_event | apply (spinning_idles real_ (old last) (old i)); auto; simpl; lia].
    - intros (current_ & altering & same%says_same_cell & [_ idle]%says_only_reads%andb_prop).
      pose proof (proj1 altering) as writing%says_writes. apply says_alters in altering.
      assert (different : W w <> W r) by (unfold changes_memory in altering; simpl in altering, idle; congruence).
      assert (none : forall origin, reads_from X origin (W r) -> ~ forall v, origin = Some v -> cause G v (W w) \/
        observation G v (W w)).
      { intros origin feeds later_. pose proof feeds as (? & ? & _).
        apply (proj1 (current_right _ (all_real r)) current_) with (w := W w); auto.
        now apply (overlooks_later k X runs_ origin). }
      split; [intros feeds%says_fresh; now apply (none None)|].
      intros [feeds%says_feeds order]. apply (none _ feeds). intros ? [= <-].
      destruct order as [?%(says_observes given real_) | [[|]%(says_precedes given real_) distinct]]; auto.
      now destruct distinct; apply (says_same_event given real_).
    - intros ((current_ & feeds%says_feeds & altering & same%says_same_cell) &
              (current' & feeds'%says_feeds & altering' & same'%says_same_cell) & alike%says_same_cell &
              [_ idle]%says_only_reads%andb_prop & [_ idle']%says_only_reads%andb_prop).
      pose proof (proj1 altering) as writing%says_writes. pose proof (proj1 altering') as writing'%says_writes.
      apply says_alters in altering, altering'. apply (says_same_event given real_). cbn [joined old] in *.
      destruct (event_eq_dec (W from) (W from')) as [| different]; [assumption | exfalso].
      apply (writes_ordered k X runs_ (time S) (horizon S) (no_early_race _ _ _ _ given) (W from) (W from')); auto.
      + exists (place_of (cell X (W r))), (offset_of (cell X (W r))). split; eapply first_byte; eauto; congruence.
      + destruct feeds as (reading & wide & source_). intros order.
        apply (proj1 (current_right _ (all_real r)) current_ reading wide _ altering').
        repeat split; auto; [congruence | unfold changes_memory in *; congruence | now rewrite source_].
      + destruct feeds' as (reading & wide & source_). intros order.
        apply (proj1 (current_right _ (all_real r')) current' reading wide _ altering).
        repeat split; auto; [congruence | unfold changes_memory in *; congruence | now rewrite source_].
  Qed.
End Valid.
